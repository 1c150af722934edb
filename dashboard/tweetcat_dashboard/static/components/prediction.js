// The labels of one text, from /v1/classify, with their evidence and the closest categories that were not given.
import { makeHref } from "../lib/address.js";
import { formatDecimal } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { CategoryLink, Ranking, makeCategoryHref } from "./data.js";
import { ChipContent, EvidenceList, PostText, getChipClasses } from "./posts/labels.js";

const MAX_DIGITS = 6;

export function Prediction({ response, isDetailed }) {
  const [{ text, labels }] = response.results;
  const renderLabel = (label) => html`
    <div class="verdict" key=${label.label}>
      <a class=${getChipClasses(label)} href=${makeCategoryHref(label.label)}><${ChipContent} label=${label} /></a>
      ${isDetailed && html`<${PostText} text=${text} evidence=${label.evidence} />`}
      ${
        label.from === "hashtag" && !label.evidence?.length
          ? html`<p class="note">The text has this tag.</p>`
          : html`<${EvidenceList} evidence=${label.evidence} />`
      }
    </div>
  `;
  return html`
    ${labels.map(renderLabel)}
    ${
      (isDetailed || !labels.length) &&
      html`<${NearestCategories} response=${response} hasLabels=${labels.length > 0} />`
    }
  `;
}

function NearestCategories({ response, hasLabels }) {
  // A model that always gives a label has no cut-off.
  const addCutoff = (label) => ({ ...label, cutoff: label.named ? response.named_cutoff : response.cutoff });
  const nearest = response.nearest[0].map(addCutoff);
  if (!nearest.length) {
    const link = html`<a href=${makeHref("categories")}>the model’s categories</a>`;
    return !hasLabels && html`<p class="note">No label: nothing in this text points to one of ${link}.</p>`;
  }
  const lead = `${hasLabels ? "Next closest" : "No label. Closest"} ${nearest.length > 1 ? "categories" : "category"}`;
  const isBelowCutoffs = nearest.every(({ score, cutoff }) => score < cutoff);
  const toRow = ({ label, score, cutoff }) => [
    html`<${CategoryLink} name=${label} />`,
    score,
    formatScore(score, cutoff),
  ];
  const [{ named, score, cutoff }] = nearest;
  const hashtagNote = html`
    <p class="note">A category is learned from the words around its hashtag, so its name alone may count for little.</p>
  `;
  return html`
    <div class="verdict near">
      <p class="note">${lead}${isBelowCutoffs && ", below the cut-off"}:</p>
      <${Ranking} rows=${nearest.map(toRow)} maxValue=${1} />
      ${response.has_hashtag_model && !named && score < cutoff / 10 && hashtagNote}
    </div>
  `;
}

/** Uses as many digits as it takes to tell `score` from `cutoff`. */
function formatScore(score, cutoff) {
  if (!(score < cutoff)) return formatDecimal(score);
  let digitCount = 2;
  while (digitCount < MAX_DIGITS && formatDecimal(score, digitCount) === formatDecimal(cutoff, digitCount))
    digitCount++;
  return `${formatDecimal(score, digitCount)}, needs ${formatDecimal(cutoff, digitCount)}`;
}
