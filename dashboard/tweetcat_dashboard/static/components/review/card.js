// One post at a time, and the buttons and keys that answer for it.
import { describeError } from "../../lib/api.js";
import { useTimeout, useWindowEvent } from "../../lib/hooks.js";
import { html, useLayoutEffect, useReducer, useRef, useState } from "../../lib/preact.js";
import { useStatus } from "../../lib/status.js";
import { Empty, ErrorMessage } from "../layout.js";
import { PlainPostList } from "../posts/post.js";
import { ReviewSession } from "./session.js";

const REFILL_INTERVAL_MS = 3000;
/** A letter that is typed in one of these searches the list, and is not a shortcut. */
const CATEGORY_LISTS = "select, details[open]";

function useReviewSession(name, purpose) {
  const [, rerender] = useReducer((renderCount) => renderCount + 1, 0);
  const [session] = useState(() => new ReviewSession(name, rerender));
  useLayoutEffect(() => void session.setPurpose(purpose), [purpose]);
  useTimeout(() => session.refill(), session.item === null && !session.isBusy ? REFILL_INTERVAL_MS : null);
  return session;
}

/** It shows neither the model's label nor whether the post is in the sample, since either would bias the answer. */
export function ReviewCard({ name, purpose, onChange }) {
  const session = useReviewSession(name, purpose);
  const { item, error } = session;
  const canAnswer = Boolean(item) && !session.isBusy;
  const submitAnswer = (labels) => session.answer(labels).then(onChange);
  const commands = [
    { title: "Yes", isEnabled: canAnswer, run: () => submitAnswer({ [name]: true }) },
    { title: "No", isEnabled: canAnswer, run: () => submitAnswer({ [name]: false }) },
    { title: "Skip", isEnabled: canAnswer, run: () => submitAnswer(null) },
    { title: "Undo", isEnabled: session.canUndo, run: () => session.undo().then(onChange) },
  ];
  useWindowEvent("keydown", (event) => {
    if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target.closest(CATEGORY_LISTS)) return;
    commands.find(({ title }) => title[0] === event.key.toUpperCase())?.run();
  });

  // A `disabled` button would lose the focus after each answer.
  const renderButton = ({ title, isEnabled, run }) => html`
    <button
      type="button"
      class=${title.toLowerCase()}
      aria-keyshortcuts=${title[0]}
      aria-disabled=${!isEnabled}
      onClick=${run}
    >
      ${title}
      <kbd aria-hidden="true">${title[0]}</kbd>
    </button>
  `;
  const emptyMessage = item === undefined ? "Loading…" : "No post is left to review. New ones will appear here.";
  return html`
    <section class="card review" aria-label="Post to review">
      <h2>
        Is this post about${" "}
        <mark>${name}</mark>
        ?
      </h2>
      <div class="stage" aria-live="polite">
        ${item ? html`<${PlainPostList} items=${[item]} />` : !error && html`<${Empty}>${emptyMessage}<//>`}
      </div>
      ${error && html`<${ErrorMessage}>${session.isSaveFailed && "Not saved. "}${describeError(error)}<//>`}
      <div class="answers">${commands.map(renderButton)}</div>
      <div class="afterthoughts">
        <p class="note" role="status">${describeOperation(session.lastOperation, name)}</p>
        <${OtherCategoryMenu}
          name=${name}
          isEnabled=${canAnswer}
          onSelect=${(otherName) => submitAnswer({ [name]: false, [otherName]: true })}
        />
      </div>
    </section>
  `;
}

/** A menu of buttons and not a `select`, where an arrow key would already give a verdict. */
function OtherCategoryMenu({ name, isEnabled, onSelect }) {
  const otherNames = useStatus().named.filter((otherName) => otherName !== name);
  const menu = useRef();
  function selectCategory(otherName) {
    if (!isEnabled) return;
    menu.current.open = false;
    onSelect(otherName);
  }
  const renderOption = (otherName) => html`
    <button
      type="button"
      class="chip is-named"
      key=${otherName}
      aria-disabled=${!isEnabled}
      onClick=${() => selectCategory(otherName)}
    >
      <span>${otherName}</span>
    </button>
  `;
  return html`
    <details ref=${menu} hidden=${!otherNames.length}>
      <summary>No, it is about…</summary>
      <div class="chips">${otherNames.map(renderOption)}</div>
    </details>
  `;
}

function describeOperation(operation, name) {
  if (!operation) return null;
  const { type, labels } = operation;
  if (!labels) return type === "undo" ? "Undone: the skip." : "Skipped the last post.";
  const otherName = Object.keys(labels).find((label) => label !== name);
  const answer = `${labels[name] ? "yes" : "no"}${otherName ? `, it is about ${otherName}` : ""}`;
  return `${type === "undo" ? "Undone" : "Saved"}: ${answer}.`;
}
