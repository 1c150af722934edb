// Server state for components. The page polls and the server never pushes, so a slow or hidden tab costs it little.
import { getJson } from "./api.js";
import { useLatest } from "./hooks.js";
import { useLayoutEffect, useRef, useState } from "./preact.js";

const MAX_INTERVAL_MS = 10_000;
/** After a slow response, the next request waits this many times its latency. */
const LATENCY_FACTOR = 4;

/** Passes `{ data }` or `{ error }` to `onResult`. A response is discarded if a later request has started. */
function startPolling(load, getIntervalMs, onResult) {
  let timer;
  let latestRequestId = 0;
  let isStopped = false;

  function schedule(latencyMs) {
    if (getIntervalMs() == null) return;
    const delayMs = Math.min(Math.max(getIntervalMs(), LATENCY_FACTOR * latencyMs), MAX_INTERVAL_MS);
    timer = setTimeout(() => (document.hidden ? schedule(0) : poll()), delayMs);
  }
  async function poll() {
    if (isStopped) return;
    clearTimeout(timer);
    const [requestId, startTime] = [++latestRequestId, performance.now()];
    const result = await load().then(
      (data) => ({ data }),
      (error) => ({ error }),
    );
    if (isStopped || requestId !== latestRequestId) return;
    onResult(result);
    schedule(performance.now() - startTime);
  }
  function stop() {
    isStopped = true;
    clearTimeout(timer);
  }
  poll();
  return { poll, stop };
}

/**
 * Calls `load(query)` every `intervalMs` (once if that is null), and immediately when `query` changes.
 *
 * Returns `{ state, data, error, loadedAt, reload }`. Each result is stored with its query, and `state` is
 * - "loading": there is no result for `query` yet, and `data` may be the previous query's;
 * - "ready": `data` is current;
 * - "stale": a refresh failed, and `data` is from `loadedAt`;
 * - "failed": `query` has never loaded, and there is no `data`.
 */
export function useResource(load, query, intervalMs) {
  const key = JSON.stringify(query);
  const [result, setResult] = useState({});
  const latest = useLatest({ load, intervalMs });
  const poller = useRef();

  useLayoutEffect(() => {
    const storeResult = ({ data, error }) =>
      setResult((previous) =>
        error ? { ...(previous.key === key && previous), key, error } : { key, data, loadedAt: Date.now() / 1000 },
      );
    poller.current = startPolling(
      async () => latest.current.load(query),
      () => latest.current.intervalMs,
      storeResult,
    );
    return poller.current.stop;
  }, [key]);

  const reload = () => poller.current.poll();
  const { data, error, loadedAt } = result;
  if (result.key !== key) return { state: "loading", data, reload };
  return { state: error ? (loadedAt ? "stale" : "failed") : "ready", data, error, loadedAt, reload };
}

/** Polls `GET /v1/{path}`. */
export const useEndpoint = (path, query, intervalMs) => useResource(() => getJson(path, query), query, intervalMs);
