// A label with its score, and the evidence for it.
import { formatDecimal, formatPercent } from "../../lib/format.js";
import { html } from "../../lib/preact.js";
import { useStatus } from "../../lib/status.js";
import { Ranking, Swatch } from "../data.js";

const MAX_EVIDENCE_ROWS = 6;

export const getChipClasses = ({ from, named }) => (named ? "chip is-named" : `chip from-${from}`);

export function ChipContent({ label: { label, score, from, named } }) {
  if (from === "hashtag")
    return html`
      <span>${named ? label : `#${label}`}</span>
      ${named && html`<b>#</b>`}
    `;
  return html`
    <span>${label}</span>
    ${score != null && html`<b>${formatDecimal(score)}</b>`}
  `;
}

export const ChipKey = () => html`
  <span class="key">
    ${
      useStatus().named.length > 0 &&
      html`
        <span>
          <${Swatch} color="accent-ink" />
          named category
        </span>
      `
    }
    <span>
      <${Swatch} color="accent-tint" />
      predicted, with its score
    </span>
    <span>
      <${Swatch} color="faint" />
      the author’s own tag
    </span>
  </span>
`;

/** Weights are comparable only within a label, so each is shown as its fraction of their sum. */
export function EvidenceList({ evidence }) {
  const positiveEvidence = (evidence ?? []).filter(({ weight }) => weight > 0);
  if (!positiveEvidence.length) return html`<p class="note">No single word or other sign stands out.</p>`;
  const totalWeight = positiveEvidence.reduce((sum, { weight }) => sum + weight, 0);
  const toRow = ({ kind, value, weight }) => [
    kind === "word" ? value : html`<small>${value}</small>`,
    weight,
    formatPercent(weight / totalWeight),
  ];
  return html`<${Ranking} rows=${positiveEvidence.slice(0, MAX_EVIDENCE_ROWS).map(toRow)} />`;
}

/** A post's text, with the words of any `evidence` highlighted. */
export function PostText({ text, evidence }) {
  const words = (evidence ?? []).filter(({ kind, value }) => kind === "word" && value).map(({ value }) => value);
  const escapedWords = words
    .sort((a, b) => b.length - a.length)
    .map((word) => word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"));
  const pattern = new RegExp(`(?<![\\p{L}\\p{N}#])(${escapedWords.join("|")})(?![\\p{L}\\p{N}])`, "giu");
  const parts = words.length ? text.split(pattern) : [text];
  return html`
    <p class="text" dir="auto">
      ${parts.map((part, index) => (index % 2 ? html`<mark>${part}</mark>` : part))}
    </p>
  `;
}
