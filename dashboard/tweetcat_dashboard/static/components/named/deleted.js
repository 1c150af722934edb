// Deleted categories, which can be restored, and unknown ones.
import { getParameter, makeHref } from "../../lib/address.js";
import { postJson } from "../../lib/api.js";
import { formatPlural } from "../../lib/format.js";
import { useAction } from "../../lib/hooks.js";
import { findCategory } from "../../lib/named.js";
import { html } from "../../lib/preact.js";
import { useStatusReload } from "../../lib/status.js";
import { Table } from "../data.js";
import { Banner, Card, Empty } from "../layout.js";
import { ActionError } from "../resource.js";

const formatVerdictCount = ({ yes, no }) => formatPlural(yes + no, "verdict");

function RestoreButton({ name, title = "Restore", onRestore }) {
  const [action, reloadStatus] = [useAction(), useStatusReload()];
  async function restoreCategory() {
    await postJson("named/restore", { name });
    await Promise.all([reloadStatus(), onRestore()]);
  }
  return html`
    <button type="button" aria-busy=${action.isPending} onClick=${() => action.run(restoreCategory)}>${title}</button>
    ${action.error && html`<span class="toast"><${ActionError} action=${action} lead="It was not restored." /></span>`}
  `;
}

/** Offers to undo the deletion that the URL's `deleted` names. */
export function DeletionBanner({ deleted, onRestore }) {
  const category = findCategory(deleted, getParameter("deleted"));
  if (!category) return null;
  return html`
    <${Banner} tone="quiet">
      <span class="actions">
        <span>Deleted “${category.name}”. Its definition and ${formatVerdictCount(category)} are kept.</span>
        <${RestoreButton} name=${category.name} title="Undo" onRestore=${onRestore} />
      </span>
    <//>
  `;
}

export function DeletedCard({ deleted, onRestore }) {
  if (!deleted.length) return null;
  const columns = [
    ["Category", ({ name }) => html`<span class="named"><span class="name">${name}</span></span>`],
    ["Kept", formatVerdictCount, "number"],
    ["", ({ name }) => html`<${RestoreButton} name=${name} onRestore=${onRestore} />`, "number"],
  ];
  return html`
    <${Card} title="Deleted categories" note="Restoring one brings back its definition and verdicts">
      <${Table} columns=${columns} rows=${deleted} />
    <//>
  `;
}

/** Replaces a view whose category does not exist. `deleted` is the list in /v1/named. */
export function MissingCategory({ name, deleted, onRestore }) {
  const category = findCategory(deleted, name);
  const createLink = html`<a class="button" href=${makeHref("define", { draft: name })}>Create it</a>`;
  return html`
    <div class="card missing">
      <${Empty}>
        ${
          category
            ? `“${category.name}” has been deleted. Its definition and ${formatVerdictCount(category)} are kept.`
            : `There is no category “${name}”.`
        }
      <//>
      <div class="actions">
        ${category ? html`<${RestoreButton} name=${category.name} onRestore=${onRestore} />` : createLink}
        <a class="button" href=${makeHref("categories")}>All categories</a>
      </div>
    </div>
  `;
}
