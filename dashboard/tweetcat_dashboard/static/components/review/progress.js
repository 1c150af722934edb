// A category's verdicts so far, its measured accuracy, and what to review next.
import { formatCount, formatPercent, formatPlural } from "../../lib/format.js";
import { html } from "../../lib/preact.js";
import { Banner } from "../layout.js";
import { SampleFigures } from "../named/summary.js";

export function ReviewProgress({ category, purpose }) {
  const { yes, no, llm_yes: llmYes, llm_no: llmNo, accuracy, definition } = category;
  const llmCounts = `The LLM also gave ${formatCount(llmYes)} yes and ${formatCount(llmNo)} no. Yours override them.`;
  return html`
    <div class="stack">
      ${definition.description && html`<p class="note">${definition.description}</p>`}
      <p class="tally">
        <b>${formatPlural(yes + no, "verdict")}</b>
        <span class="note">
          ${formatCount(yes)} yes, ${formatCount(no)} no; ${formatCount(accuracy.checked)} in the random sample
        </span>
        ${llmYes + llmNo > 0 && html`<span class="note">${llmCounts}</span>`}
      </p>
      <${TeachingAdvice} category=${category} />
      <dl class="figures compact">
        <${SampleFigures} category=${category} purpose=${purpose === "teach" ? "measure" : purpose} />
      </dl>
      <${MeasuringAdvice} remainingCounts=${category.reviews_needed} purpose=${purpose} />
    </div>
  `;
}

function TeachingAdvice({ category: { changed, settled } }) {
  if (changed == null)
    return html`<p class="note">After about 25 more teaching verdicts, this says whether they still help.</p>`;
  const effect = ` The last round of verdicts changed ${formatPercent(changed)} of its labels.`;
  if (!settled)
    return html`
      <${Banner} tone="warm">
        <b>Reviewing still helps.</b>
        ${effect}
      <//>
    `;
  return html`
    <${Banner} tone="good">
      <b>More teaching has stopped helping.</b>
      ${effect} Choose Measure to narrow the intervals.
    <//>
  `;
}

function MeasuringAdvice({ remainingCounts: { measure }, purpose }) {
  if (!measure || purpose === "measure") return null;
  const lead = purpose === "teach" ? "Teach adds nothing to the random sample. " : "";
  return html`
    <p class="note">${lead}In Measure, precision and recall take ${formatPlural(measure, "more review")}.</p>
  `;
}
