// Figures, tables and rankings.
import { makeHref } from "../lib/address.js";
import { html } from "../lib/preact.js";

export const makeCategoryHref = (name) => makeHref("category", { name });
export const CategoryLink = ({ name }) =>
  html`<a class="name" href=${makeCategoryHref(name)} title=${name}>${name}</a>`;

export const Bar = ({ fraction }) =>
  html`<span class="bar" style=${{ "--share": Math.max(0, fraction).toFixed(3) }} aria-hidden="true" />`;

export const Swatch = ({ color }) => html`<i class="swatch" style=${{ "--color": `var(--${color})` }} />`;

export const Figure = ({ label, value, children }) => html`
  <div class="figure">
    <dt>${label}</dt>
    <dd>
      <b>${value}</b>
      <span>${children}</span>
    </dd>
  </div>
`;

/** A column is `[title, renderCell, classes]`. The class "number" aligns it right, and "wide" hides it on a phone. */
export function Table({ columns, rows, getKey = (row) => row.name }) {
  const renderRow = (row) => html`
    <tr key=${getKey(row)}>
      ${columns.map(([, renderCell, classes]) => html`<td class=${classes}>${renderCell(row)}</td>`)}
    </tr>
  `;
  return html`
    <table>
      <thead>
        <tr>
          ${columns.map(([title, , classes]) => html`<th scope="col" class=${classes}>${title}</th>`)}
        </tr>
      </thead>
      <tbody>${rows.map(renderRow)}</tbody>
    </table>
  `;
}

/** A row is `[name, value, formattedValue]`. A full bar represents `maxValue`. */
export function Ranking({ rows, maxValue = Math.max(...rows.map(([, value]) => value)) }) {
  const renderRow = ([name, value, formattedValue]) => html`
    <li>
      <span>${name}</span>
      <${Bar} fraction=${value / maxValue} />
      <span class="number">${formattedValue}</span>
    </li>
  `;
  return html`
    <ol class="ranking">
      ${rows.map(renderRow)}
    </ol>
  `;
}
