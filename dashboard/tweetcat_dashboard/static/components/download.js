// Downloads from the API. A plain link could not send the token.
import { getWithoutTimeout } from "../lib/api.js";
import { useAction, useTimeout, useWindowEvent } from "../lib/hooks.js";
import { html } from "../lib/preact.js";
import { saveFile } from "../lib/save-file.js";
import { ActionError } from "./resource.js";

const ERROR_DISPLAY_MS = 8000;

/** An error is shown until the next attempt, a change of URL, or `ERROR_DISPLAY_MS`. */
export function DownloadButton({ path, query, fileName, isPrimary = false, children }) {
  const download = useAction();
  useWindowEvent("hashchange", download.clearError);
  useTimeout(download.clearError, download.error ? ERROR_DISPLAY_MS : null);
  const saveResponse = async () => saveFile(await (await getWithoutTimeout(path, query)).blob(), fileName);
  return html`
    <button
      type="button"
      class=${isPrimary ? "primary" : null}
      aria-busy=${download.isPending}
      onClick=${() => download.run(saveResponse)}
    >
      ${children}
    </button>
    ${
      download.error && html`<div class="toast"><${ActionError} action=${download} lead="The download failed." /></div>`
    }
  `;
}
