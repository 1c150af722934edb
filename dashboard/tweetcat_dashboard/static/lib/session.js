// What the browser stores for a user: the API token, shared by all tabs, and each tab's text in Try it.

export const getToken = () => localStorage.getItem("token");
export const getDraftText = () => sessionStorage.getItem("text") ?? "";
export const storeDraftText = (text) => sessionStorage.setItem("text", text);

export function clearSession() {
  localStorage.removeItem("token");
  sessionStorage.clear();
}

export function signIn(token) {
  localStorage.setItem("token", token);
  location.reload();
}

export function signOut() {
  clearSession();
  location.reload();
}

/** Handles the `storage` event, so that signing in or out in another tab applies to this one. */
export function syncSession({ key, newValue }) {
  if (key !== "token") return;
  if (newValue == null) sessionStorage.clear();
  location.reload();
}
