// Headings, cards and messages.
import { html } from "../lib/preact.js";

/** `children` are the view's controls. */
export const Heading = ({ title, lead, children }) => html`
  <div class="heading">
    <div>
      <h1>${title}</h1>
      ${lead && html`<p>${lead}</p>`}
    </div>
    ${children && html`<div class="actions">${children}</div>`}
  </div>
`;

export const Card = ({ title, note, tools, children }) => html`
  <section class="card" aria-label=${title}>
    <header>
      <div>
        <h2>${title}</h2>
        ${note && html`<p>${note}</p>`}
      </div>
      ${tools}
    </header>
    ${children}
  </section>
`;

/** `tone` is "good", "warm", "bad" or "quiet". */
export const Banner = ({ tone, children }) => html`<p class="banner" data-tone=${tone}>${children}</p>`;
export const ErrorMessage = ({ children }) => html`<p class="problem" role="alert">${children}</p>`;
export const Empty = ({ children }) => html`<p class="empty">${children}</p>`;
export const MoreLink = ({ href, children }) => html`<a class="more" href=${href}>${children}</a>`;

/** Renders the parts of `text` that are between backticks as code. */
export const renderBackticks = (text = "") =>
  text.split("`").map((part, index) => (index % 2 ? html`<code>${part}</code>` : part));
