// Requests to the HTTP API.
import { toSearchParams } from "./address.js";
import { getToken } from "./session.js";

const TIMEOUT_MS = 15_000;

/** Rejects with an error whose `status` is the HTTP status, or is undefined if there was no response. */
async function sendRequest(url, options = {}) {
  const headers = getToken() ? { Authorization: `Bearer ${getToken()}` } : {};
  const response = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS), headers, ...options });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  const message = detail ?? `The server answered with error ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}

const makeUrl = (path, query = {}) => `v1/${path}?${toSearchParams(query)}`;
const sendJson = async (method, path, body) =>
  (await sendRequest(`v1/${path}`, { method, body: JSON.stringify(body) })).json();

export const getJson = async (path, query) => (await sendRequest(makeUrl(path, query))).json();
export const postJson = (path, body) => sendJson("POST", path, body);
export const putJson = (path, body) => sendJson("PUT", path, body);
export const sendDelete = (path, query) => sendRequest(makeUrl(path, query), { method: "DELETE" });
export const getOpenApiDocument = async () => (await sendRequest("openapi.json")).json();

/** For an endpoint that reads the whole history. Returns the `Response`. */
export const getWithoutTimeout = (path, query) => sendRequest(makeUrl(path, query), { signal: null });

export function describeError(error) {
  if (error.status) return error.message.replaceAll("`", "");
  return error.name === "TimeoutError" ? "The server took too long to answer." : "The server cannot be reached.";
}
