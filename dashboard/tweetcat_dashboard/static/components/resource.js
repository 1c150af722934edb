// Renders the state of a `useResource`.
import { describeError } from "../lib/api.js";
import { formatSecond } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { Empty, ErrorMessage } from "./layout.js";

/**
 * `children` is a function of the resource's data. Its output is dimmed while a new query loads, and is replaced by a
 * message if that fails. If a refresh fails, the output stays, under a message that gives its age.
 */
export function Resource({ resource: { state, data, error, loadedAt }, children: renderData }) {
  const errorLead =
    state === "stale" ? `Not updated since ${formatSecond(loadedAt)} UTC.` : "This could not be loaded.";
  return html`
    <div class="resource" data-state=${state}>
      ${error && html`<${ErrorMessage}>${errorLead} ${describeError(error)}<//>`}
      <div class="content" aria-busy=${state === "loading"}>
        ${data === undefined ? !error && html`<${Empty}>Loading…<//>` : renderData(data)}
      </div>
    </div>
  `;
}

/** Shows the error of a `useAction`, after `lead`. */
export const ActionError = ({ action: { error }, lead }) =>
  error && html`<${ErrorMessage}>${lead && `${lead} `}${describeError(error)}<//>`;
