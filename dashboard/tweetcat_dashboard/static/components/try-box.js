// A text box that labels whatever is typed into it.
import { describeError, postJson } from "../lib/api.js";
import { findRecentTexts } from "../lib/example-texts.js";
import { formatCount } from "../lib/format.js";
import { useAction, useDebounced, useLatest } from "../lib/hooks.js";
import { html, useLayoutEffect, useRef, useState } from "../lib/preact.js";
import { useResource } from "../lib/resource.js";
import { getDraftText, storeDraftText } from "../lib/session.js";
import { useStatus } from "../lib/status.js";
import { Prediction } from "./prediction.js";
import { Resource } from "./resource.js";

const MAX_CHARACTERS = 100_000;
const NEAREST_COUNT = 3;

/** Returns `{ response }`, or `{ message }` if there is nothing to label or no model to label it. */
async function classifyText({ text, hasModel }) {
  if (!hasModel) return { message: "The first model is still being learned. Labels appear here once it is ready." };
  if (!text.trim()) return { message: "Labels appear as you type. No hashtag is needed." };
  const { length } = [...text];
  if (length > MAX_CHARACTERS) {
    return {
      message: `This text has ${formatCount(length)} characters, and the limit is ${formatCount(MAX_CHARACTERS)}.`,
    };
  }
  return { response: await postJson("classify", { texts: [text], explain: true, nearest: NEAREST_COUNT }) };
}

/** The text is stored for this tab and not in the URL, since it may be long or private. */
export function TryBox({ isDetailed = false }) {
  const { model, pipeline } = useStatus();
  const hasModel = Boolean(model);
  const [text, setText] = useState(getDraftText);
  const [isOutOfExamples, setIsOutOfExamples] = useState(false);
  const [latestText, wasFocused, exampleRequest] = [useLatest(text), useRef(false), useAction()];
  const result = useResource(classifyText, { text: useDebounced(text), hasModel }, 3000);

  function changeText(newText) {
    setText(newText);
    setIsOutOfExamples(false);
    storeDraftText(newText.length <= 2 * MAX_CHARACTERS ? newText : "");
  }
  async function insertExample() {
    const example = await pickRecentText(text);
    if (latestText.current !== text) return;
    if (example) changeText(example);
    else setIsOutOfExamples(true);
  }
  // The compact box opens with an example, unless the user has started to use it.
  useLayoutEffect(() => {
    if (isDetailed || !model || text) return;
    const prefill = (example) => example && !wasFocused.current && !latestText.current && setText(example);
    pickRecentText("").then(prefill, () => {});
  }, [model]);

  const renderResult = ({ message, response }) => html`
    <div class="answer" aria-live="polite">
      ${
        message
          ? html`<p class="note">${message}</p>`
          : html`<${Prediction} response=${response} isDetailed=${isDetailed} />`
      }
    </div>
  `;
  const exampleButton = html`
    <button type="button" class="link" onClick=${() => exampleRequest.run(insertExample)}>
      Borrow a recent post, without its tags
    </button>
  `;
  const exampleNote = isOutOfExamples ? "No other recent post gets a label without its tags." : null;
  return html`
    <div class="try">
      <textarea
        rows="3"
        dir="auto"
        aria-label="Text to label"
        placeholder="Write a post…"
        value=${text}
        onInput=${(event) => changeText(event.target.value)}
        onFocus=${() => (wasFocused.current = true)}
      />
      ${pipeline && hasModel && exampleButton}
      <p class="note" role="status">${exampleRequest.error ? describeError(exampleRequest.error) : exampleNote}</p>
      <${Resource} resource=${result}>${renderResult}<//>
    </div>
  `;
}

async function pickRecentText(excludedText) {
  const texts = (await findRecentTexts()).filter((text) => text !== excludedText);
  return texts[Math.floor(Math.random() * texts.length)];
}
