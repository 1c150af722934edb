// Preact and htm as a module. index.html loads their UMD builds, because the ES build of the hooks imports the bare
// specifier "preact", and the content security policy forbids the inline import map that would resolve it.

/** Interpolated values become text nodes or attribute values, and are never parsed as markup. */
export const html = htm.bind(preact.h);
export const { createContext, h, render } = preact;
export const { useContext, useLayoutEffect, useReducer, useRef, useState } = preactHooks;
