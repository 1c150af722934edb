// The latest response of /v1/status, which `App` polls and any component may read.
import { createContext, useContext } from "./preact.js";

/** Its value is the resource that `useEndpoint` returns. */
export const StatusContext = createContext();

export const useStatus = () => useContext(StatusContext).data;

/** Returns a function to await after a change that the next view depends on, such as a new category. */
export const useStatusReload = () => useContext(StatusContext).reload;
