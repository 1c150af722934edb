// General-purpose hooks.
import { useLayoutEffect, useRef, useState } from "./preact.js";

/** Returns a ref to the latest `value`, for callbacks that outlive a render. */
export function useLatest(value) {
  const ref = useRef();
  ref.current = value;
  return ref;
}

export function useWindowEvent(type, listener) {
  const latestListener = useLatest(listener);
  useLayoutEffect(() => {
    const handleEvent = (event) => latestListener.current(event);
    addEventListener(type, handleEvent);
    return () => removeEventListener(type, handleEvent);
  }, [type]);
}

/** Calls `callback` after `delayMs`, unless `delayMs` is null. A change of `dependencies` restarts the timer. */
export function useTimeout(callback, delayMs, dependencies = []) {
  const latestCallback = useLatest(callback);
  useLayoutEffect(() => {
    if (delayMs == null) return;
    const timer = setTimeout(() => latestCallback.current(), delayMs);
    return () => clearTimeout(timer);
  }, [delayMs, ...dependencies]);
}

/** Returns `value` once it has been unchanged for `delayMs`. */
export function useDebounced(value, delayMs = 200) {
  const [debouncedValue, setDebouncedValue] = useState(value);
  useTimeout(() => setDebouncedValue(value), delayMs, [value]);
  return debouncedValue;
}

export function useIsMounted() {
  const isMounted = useRef(true);
  useLayoutEffect(() => () => (isMounted.current = false), []);
  return isMounted;
}

/**
 * Tracks an asynchronous user action. `run(action)` is ignored while an earlier action is pending, so a double click
 * sends one request. `error` is the last action's exception, until the next `run` or `clearError`.
 */
export function useAction() {
  const [state, setState] = useState({ isPending: false, error: null });
  const isPending = useRef(false);
  async function run(action) {
    if (isPending.current) return;
    isPending.current = true;
    setState({ isPending: true, error: null });
    let error = null;
    try {
      await action();
    } catch (exception) {
      error = exception;
    }
    isPending.current = false;
    setState({ isPending: false, error });
  }
  return { ...state, run, clearError: () => setState((previous) => ({ ...previous, error: null })) };
}
