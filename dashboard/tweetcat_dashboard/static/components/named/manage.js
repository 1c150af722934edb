// Renaming, merging and deleting a named category.
import { makeHref, navigate } from "../../lib/address.js";
import { postJson, sendDelete } from "../../lib/api.js";
import { useAction, useIsMounted } from "../../lib/hooks.js";
import { html, useState } from "../../lib/preact.js";
import { useStatus, useStatusReload } from "../../lib/status.js";
import { Field, renderOptions } from "../controls.js";
import { makeCategoryHref } from "../data.js";
import { Card } from "../layout.js";
import { ActionError } from "../resource.js";

export const MAX_NAME_LENGTH = 100;

/** Like `useAction`, but the action returns a URL, which is opened unless the user has left the view. */
export function useCategoryChange() {
  const [action, reloadStatus, isMounted] = [useAction(), useStatusReload(), useIsMounted()];
  const run = (applyChange) =>
    action.run(async () => {
      const href = await applyChange();
      reloadStatus();
      if (isMounted.current) navigate(href);
    });
  return { ...action, run };
}

export function ManageCard({ category: { name, defined_in: source } }) {
  const otherNames = useStatus().named.filter((otherName) => otherName !== name);
  const [newName, setNewName] = useState(name);
  const [targetName, setTargetName] = useState("");
  const change = useCategoryChange();

  function renameCategory(event) {
    event.preventDefault();
    change.run(async () => makeCategoryHref((await postJson("named/rename", { name, new_name: newName })).name));
  }
  function mergeCategory(event) {
    event.preventDefault();
    const effect = "It takes over the definition, verdicts, history and alerts, and its random sample starts again.";
    if (!confirm(`Merge “${name}” into “${targetName}”? ${effect} This cannot be undone.`)) return;
    change.run(async () => makeCategoryHref((await postJson("named/merge", { name, into: targetName })).name));
  }
  async function deleteCategory() {
    await sendDelete("named", { name });
    return makeHref("categories", { deleted: name });
  }

  const mergeForm = html`
    <form class="inline" onSubmit=${mergeCategory}>
      <${Field} label="Merge into">
        <select required value=${targetName} onChange=${(event) => setTargetName(event.target.value)}>
          <option value="">Choose a category</option>
          ${renderOptions(otherNames)}
        </select>
      <//>
      <button>Merge</button>
    </form>
  `;
  const deleteRow = html`
    <div class="actions">
      <span class="note">Deleting can be undone.</span>
      <button type="button" class="danger" onClick=${() => change.run(deleteCategory)}>Delete</button>
    </div>
  `;
  return html`
    <${Card} title="Manage" note="Verdicts, history and alerts follow">
      <div class="stack">
        <form class="inline" onSubmit=${renameCategory}>
          <${Field} label="New name">
            <input
              required
              maxlength=${MAX_NAME_LENGTH}
              value=${newName}
              onInput=${(event) => setNewName(event.target.value)}
            />
          <//>
          <button disabled=${newName === name}>Rename</button>
        </form>
        ${otherNames.length > 0 && mergeForm} ${source !== "settings" && deleteRow}
        <${ActionError} action=${change} />
      </div>
    <//>
  `;
}
