// The bar at the top of every view.
import { makeHref } from "../lib/address.js";
import { html, useLayoutEffect, useRef } from "../lib/preact.js";
import { getToken, signOut } from "../lib/session.js";

export function Masthead({ tabs, currentPath, state, isSignedOut }) {
  const nav = useRef();
  useLayoutEffect(() => {
    const currentTab = nav.current.querySelector("[aria-current]");
    nav.current.scrollLeft = (currentTab?.offsetLeft ?? 0) - nav.current.clientWidth / 3;
  }, [currentPath]);
  const renderTab = ({ path, title }) =>
    html`<a href=${makeHref(path)} aria-current=${path === currentPath ? "page" : null}>${title}</a>`;

  return html`
    <header class="masthead">
      <div>
        <a class="brand" href="#/">
          <img src="static/logo.svg" alt="" width="26" height="26" />
          tweetcat
        </a>
        <nav aria-label="Views" ref=${nav}>${tabs.map(renderTab)}</nav>
        <span id="state" class="state" role="status" data-tone=${state.tone}>${state.summary}</span>
        ${
          getToken() &&
          !isSignedOut &&
          html`<button id="sign-out" class="link" type="button" onClick=${signOut}>Sign out</button>`
        }
        <button id="theme" class="icon" type="button" aria-label="Switch between light and dark">
          <svg viewBox="0 0 20 20" width="18" height="18" aria-hidden="true">
            <circle cx="10" cy="10" r="7.25" fill="none" stroke="currentColor" stroke-width="1.5" />
            <path d="M10 3a7 7 0 0 1 0 14z" fill="currentColor" />
          </svg>
        </button>
      </div>
    </header>
  `;
}
