// The figures and notices of named categories.
import { makeHref } from "../../lib/address.js";
import { formatCount, formatPercent, formatPlural } from "../../lib/format.js";
import { html } from "../../lib/preact.js";
import { CategoryLink, Figure, Table } from "../data.js";
import { Banner, renderBackticks } from "../layout.js";

export const SAMPLE_CAPTION =
  "Precision and recall come from your verdicts on a random sample, which no model learns from. " +
  "It is drawn from every period, whichever is chosen. Intervals are 95%.";
const METRICS = {
  precision: { title: "Precision", meaning: "of its labels are right", whyUndefined: "No sampled post has the label" },
  recall: { title: "Recall", meaning: "of posts about it are found", whyUndefined: "No sampled post got a yes" },
};

export const NewCategoryLink = () => html`<a class="button primary" href=${makeHref("define")}>New category</a>`;

const formatInterval = ({ low, high }) => `${Math.round(low * 100)} to ${formatPercent(high)}`;

/** `purpose` is the review mode whose remaining count is given. */
export function SampleFigures({ category, purpose = "both" }) {
  const remainingCount = category.reviews_needed[purpose];
  return Object.entries(METRICS).map(([metric, { title, meaning, whyUndefined }]) => {
    const estimate = category.accuracy[metric];
    const whyMissing = remainingCount
      ? `Too few checked: ${formatPlural(remainingCount, "more review")} needed`
      : whyUndefined;
    return html`
      <${Figure} label=${title} value=${formatPercent(estimate?.value)}>
        ${estimate ? `${meaning}; 95% interval ${formatInterval(estimate)}` : whyMissing}
      <//>
    `;
  });
}

function renderEstimate(category, metric) {
  const estimate = category.accuracy[metric];
  if (estimate)
    return html`
      ${formatPercent(estimate.value)}
      <small>${formatInterval(estimate)}</small>
    `;
  return html`
    <span class="note">${category.reviews_needed.both ? "Too few checked" : METRICS[metric].whyUndefined}</span>
  `;
}

const renderName = ({ name, defined_in: source, learned }) => html`
  <span class="named">
    <${CategoryLink} name=${name} />
    ${source === "settings" && html`<span class="badge wide">in settings</span>`}
    ${!learned && html`<span class="badge">not learned yet</span>`}
  </span>
`;

/** `extraColumns` follow the name. */
export function NamedTable({ categories, extraColumns = [] }) {
  const columns = [
    ["Category", renderName],
    ...extraColumns,
    ["Precision", (category) => renderEstimate(category, "precision"), "number estimate"],
    ["Recall", (category) => renderEstimate(category, "recall"), "number estimate"],
    ["Sampled", ({ accuracy }) => formatCount(accuracy.checked), "number wide"],
    ["", ({ name }) => html`<a class="button" href=${makeHref("review", { name })}>Review</a>`, "number wide"],
  ];
  return html`<${Table} columns=${columns} rows=${categories} />`;
}

/** Whatever keeps `categories` from being learned, or from being applied to every post. `page` is /v1/named. */
export function NamedNotices({ page, categories = page.categories }) {
  const notices = listNotices(page, categories).filter(Boolean);
  return html`
    <div class="notices">
      ${notices.map(([tone, message]) => html`<${Banner} tone=${tone}>${message}<//>`)}
    </div>
  `;
}

function listNotices(page, categories) {
  if (!categories.length) return [];
  if (page.own_model) {
    return [
      ["warm", renderBackticks("Your own model labels the posts, so named categories need `tweetcat models unpin`.")],
    ];
  }
  const isUnlearned = categories.some(({ learned }) => !learned);
  const overriddenNames = categories.filter(({ overridden }) => overridden).map(({ name }) => name);
  return [
    page.keeps_untagged === false && [
      "warm",
      renderBackticks(
        "Posts with no hashtag are not being kept, so named categories miss them. Use `--keep-untagged`.",
      ),
    ],
    isUnlearned &&
      page.trainer == null && [
        "warm",
        renderBackticks("No trainer is running to learn this. Start one with `tweetcat serve trainer`."),
      ],
    isUnlearned &&
      page.trainer != null && [
        "quiet",
        `The trainer has yet to learn the latest definition${page.trainer && ` (${page.trainer})`}.`,
      ],
    page.rescoring > 0 && ["quiet", `Scoring the history afresh, with ${formatPlural(page.rescoring, "post")} to go.`],
    overriddenNames.length > 0 && [
      "quiet",
      `The settings file also defines ${overriddenNames.join(", ")}, and wins over what was saved here.`,
    ],
  ];
}
