// Gives, undoes or withdraws a verdict on one post and category.
import { makeHref } from "../../lib/address.js";
import { describeError } from "../../lib/api.js";
import { useAction } from "../../lib/hooks.js";
import { html, useRef, useState } from "../../lib/preact.js";
import { useStatus } from "../../lib/status.js";
import { describeAnnotator, isFromPerson, storeVerdict, undoVerdict, withdrawVerdicts } from "../../lib/verdicts.js";

/** `verdict` is the server's, so the buttons show what is stored even after a lost response. `onChange` reloads it. */
export function Correction({ postId, name, verdict, onChange }) {
  const isNamed = useStatus().named.includes(name);
  const action = useAction();
  // `{ isSaved, replacementId }`. `replacementId` is the new verdict's id, if undoing it must restore an earlier one.
  const [lastChange, setLastChange] = useState(null);
  const yesButton = useRef();
  const storedValue = verdict && isFromPerson(verdict) ? verdict.value : null;

  async function saveVerdict(value) {
    if (value === storedValue) return;
    const response = await storeVerdict(postId, { [name]: value }, { isCorrection: true });
    await onChange();
    setLastChange({ isSaved: true, replacementId: storedValue != null && response.verdict });
  }
  async function removeVerdict() {
    await (lastChange?.replacementId ? undoVerdict(lastChange.replacementId) : withdrawVerdicts(postId, name));
    yesButton.current?.focus();
    await onChange();
    setLastChange({ isSaved: false });
  }
  function renderMessage() {
    if (action.error) return `Not saved. ${describeError(action.error)}`;
    if (lastChange?.isSaved && storedValue != null) {
      const link = html`<a href=${makeHref("define", { draft: name })}>Make ${name} one</a>`;
      return isNamed ? "Saved." : html`Saved. Only named categories learn from verdicts. ${link}`;
    }
    const attribution = verdict && `${describeAnnotator(verdict)} answered ${verdict.value ? "yes" : "no"}.`;
    return [lastChange && !lastChange.isSaved && "Undone.", attribution].filter(Boolean).join(" ");
  }
  const renderAnswer = (value) => html`
    <button
      type="button"
      ref=${value ? yesButton : null}
      aria-pressed=${storedValue === value}
      onClick=${() => action.run(() => saveVerdict(value))}
    >
      ${value ? "Yes" : "No"}
    </button>
  `;
  const removeButton = html`
    <button type="button" class="link" onClick=${() => action.run(removeVerdict)}>
      ${lastChange?.isSaved ? "Undo" : "Withdraw"}
    </button>
  `;

  return html`
    <div class="correction" role="group" aria-label=${name} aria-busy=${action.isPending}>
      <span>
        Is this post about${" "}
        <b>${name}</b>
        ?
      </span>
      <div class="actions">${[true, false].map(renderAnswer)}</div>
      ${storedValue != null && removeButton}
      <span class="note" role="status">${renderMessage()}</span>
    </div>
  `;
}
