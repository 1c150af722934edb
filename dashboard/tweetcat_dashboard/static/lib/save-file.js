// Hands a blob to the browser as a download.

const REVOKE_DELAY_MS = 60_000;

export function saveFile(blob, fileName) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), REVOKE_DELAY_MS);
}
