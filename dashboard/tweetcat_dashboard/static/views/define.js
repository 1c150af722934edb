// Creating or editing a named category, beside the posts that match it so far.
import { Field } from "../components/controls.js";
import { makeCategoryHref } from "../components/data.js";
import { Card, ErrorMessage, Heading } from "../components/layout.js";
import { MissingCategory } from "../components/named/deleted.js";
import { MAX_NAME_LENGTH, ManageCard, useCategoryChange } from "../components/named/manage.js";
import { MatchesCard } from "../components/named/matches.js";
import { ActionError, Resource } from "../components/resource.js";
import { getParameter, makeHref } from "../lib/address.js";
import { putJson } from "../lib/api.js";
import { findCategory, useNamedPage } from "../lib/named.js";
import { html, useState } from "../lib/preact.js";

const LEAD = "Say what it is about, and see the posts that match.";
/** For each list in a definition: the pattern that splits its text into items, and the separator that joins them. */
const LIST_SEPARATORS = {
  hashtags: [/[\s,#]+/, " "],
  keywords: [/[,\n]/, ", "],
  examples: [/\n/, "\n"],
  exclude: [/\n/, "\n"],
};

const mapLists = (convert) =>
  Object.fromEntries(Object.entries(LIST_SEPARATORS).map(([key, separators]) => [key, convert(key, ...separators)]));

const toFormValues = (name, definition) => ({
  name,
  subject: definition.subject ?? "",
  description: definition.description ?? "",
  ...mapLists((key, _pattern, separator) => (definition[key] ?? []).join(separator)),
});

const toDraft = (values) => ({
  ...values,
  ...mapLists((key, pattern) => values[key].split(pattern).filter((item) => item.trim())),
});

export function DefineView() {
  const name = getParameter("name");
  if (name) return html`<${EditView} name=${name} />`;
  return html`
    <${Heading} title="New category" lead=${LEAD} />
    <${Editor} key=${getParameter("draft")} />
  `;
}

function EditView({ name }) {
  const named = useNamedPage();
  const category = named.data && findCategory(named.data.categories, name);
  const renderEditor = ({ deleted }) =>
    category
      ? html`<${Editor} key=${category.id} category=${category} />`
      : html`<${MissingCategory} name=${name} deleted=${deleted} onRestore=${named.reload} />`;
  return html`
    <${Heading} title=${`Edit ${category?.name ?? name}`} lead=${LEAD} />
    <${Resource} resource=${named}>${renderEditor}<//>
  `;
}

/** Edits `category`, or creates one if that is undefined. */
function Editor({ category }) {
  // Only the fields that the user has changed are state, so the others follow a change that is made in another tab.
  const [edits, setEdits] = useState({});
  const values = { ...toFormValues(category?.name ?? getParameter("draft"), category?.definition ?? {}), ...edits };
  const bindInput = (key) => ({
    value: values[key],
    onInput: (event) => setEdits((previous) => ({ ...previous, [key]: event.target.value })),
  });
  const change = useCategoryChange();
  const isReadOnly = category?.defined_in === "settings";

  function saveDraft(event) {
    event.preventDefault();
    change.run(async () =>
      makeCategoryHref((await putJson(category ? "named" : "named?create=true", toDraft(values))).name),
    );
  }

  return html`
    <div class="columns top aside-first">
      <div class="stack">
        <${Card} title="Definition" note="The name alone will do">
          <form onSubmit=${saveDraft}>
            <fieldset class="stack" disabled=${isReadOnly}>
              <${DefinitionFields} category=${category} bindInput=${bindInput} />
              <div class="actions">
                <button class="primary" aria-busy=${change.isPending}>${category ? "Save" : "Create"}</button>
                <a class="button" href=${category ? makeCategoryHref(category.name) : makeHref("categories")}>Cancel</a>
              </div>
            </fieldset>
            ${
              isReadOnly &&
              html`<${ErrorMessage}>This category is defined in the settings file, which wins. Change it there.<//>`
            }
            <${ActionError} action=${change} />
          </form>
        <//>
        ${category && html`<${ManageCard} category=${category} />`}
      </div>
      <${MatchesCard} draft=${toDraft(values)} />
    </div>
  `;
}

const DefinitionFields = ({ category, bindInput }) => html`
  ${
    !category &&
    html`
      <${Field} label="Name">
        <input required maxlength=${MAX_NAME_LENGTH} placeholder="health care" ...${bindInput("name")} />
      <//>
    `
  }
  ${
    category?.definition.subject &&
    html`<${Field} label="Learned as, in place of its name"><input ...${bindInput("subject")} /><//>`
  }
  <${Field} label="Description">
    <textarea placeholder="Health insurance, Medicare, Medicaid and drug prices" ...${bindInput("description")} />
  <//>
  <${Field} label="Hashtags">
    <input placeholder="aca getcovered" autocapitalize="none" ...${bindInput("hashtags")} />
  <//>
  <${Field} label="Keywords, separated by commas">
    <input placeholder="insulin, drug prices" autocapitalize="none" ...${bindInput("keywords")} />
  <//>
  <${Field} label="Example posts, one a line">
    <textarea placeholder="Nobody should have to ration insulin" ...${bindInput("examples")} />
  <//>
  <${Field} label="Exclude these look-alikes, one a line">
    <textarea placeholder=${"Get-well wishes\nCar insurance"} ...${bindInput("exclude")} />
  <//>
`;
