// Teaching and measuring a named category, one verdict at a time.
import { ChoiceFilter, renderOptions } from "../components/controls.js";
import { makeCategoryHref } from "../components/data.js";
import { Card, Empty, Heading, MoreLink } from "../components/layout.js";
import { MissingCategory } from "../components/named/deleted.js";
import { NamedNotices, NewCategoryLink } from "../components/named/summary.js";
import { Resource } from "../components/resource.js";
import { ReviewCard } from "../components/review/card.js";
import { ReviewProgress } from "../components/review/progress.js";
import { getChoice, getParameter, updateParameters } from "../lib/address.js";
import { findCategory, useNamedPage } from "../lib/named.js";
import { html, useLayoutEffect, useRef } from "../lib/preact.js";

const LEAD = "Your answers teach a category, and a random sample of them measures it. Posts come from every period.";
const PURPOSES = { both: "Teach and measure", teach: "Teach", measure: "Measure" };

export function ReviewView() {
  const named = useNamedPage();
  const categories = named.data?.categories ?? [];
  const name = getParameter("name") || categories[0]?.name;
  const category = name && findCategory(categories, name);
  const purpose = getChoice("purpose", PURPOSES, "both");
  // With the default in the URL, a category that is created or deleted elsewhere cannot change the question.
  useLayoutEffect(() => {
    if (category) updateParameters({ name: category.name }, { replace: true });
  }, [category?.name, getParameter("name")]);

  function renderPage(page) {
    if (!name) return html`<div class="card"><${Empty}>There is no named category to review yet.<//></div>`;
    if (!category) return html`<${MissingCategory} name=${name} deleted=${page.deleted} onRestore=${named.reload} />`;
    return html`
      <${NamedNotices} page=${page} categories=${[category]} />
      <div class="columns top">
        <${ReviewCard} key=${category.name} name=${category.name} purpose=${purpose} onChange=${named.reload} />
        <${Card}
          title="Progress"
          tools=${html`<${MoreLink} href=${makeCategoryHref(category.name)}>Its page<//>`}
        >
          <${ReviewProgress} category=${category} purpose=${purpose} />
        <//>
      </div>
    `;
  }
  const controls = html`
    <${CategorySelect} names=${categories.map((other) => other.name)} selectedName=${category?.name} />
    <${ChoiceFilter} name="purpose" label="Posts to review" options=${PURPOSES} defaultValue="both" />
  `;
  return html`
    <${Heading} title="Review" lead=${LEAD}>
      ${categories.length ? controls : named.data && html`<${NewCategoryLink} />`}
    <//>
    <${Resource} resource=${named}>${renderPage}<//>
  `;
}

/** The shortcuts are off while it has the focus. It releases the focus after a selection by pointer, but not by key. */
function CategorySelect({ names, selectedName }) {
  const isUsingPointer = useRef(false);
  function selectCategory({ target }) {
    if (isUsingPointer.current) target.blur();
    updateParameters({ name: target.value });
  }
  return html`
    <select
      aria-label="Category"
      value=${selectedName ?? ""}
      onPointerDown=${() => (isUsingPointer.current = true)}
      onKeyDown=${() => (isUsingPointer.current = false)}
      onChange=${selectCategory}
    >
      ${!selectedName && html`<option value="">Choose a category</option>`}
      ${renderOptions(names)}
    </select>
  `;
}
