// Lists with pagination. The page is a URL parameter.
import { getParameter, updateParameters } from "../lib/address.js";
import { formatCount } from "../lib/format.js";
import { html, useLayoutEffect, useRef } from "../lib/preact.js";

/** `previous` and `next` are the URL parameters of those pages, or falsy. Paging moves the focus to the list's top. */
export function PagedList({ previous, next, summary, titles = ["Previous", "Next"], children }) {
  const list = useRef();
  function goToPage(parameters) {
    updateParameters(parameters);
    list.current.focus({ preventScroll: true });
    if (list.current.getBoundingClientRect().top < 0) list.current.scrollIntoView();
  }
  const renderButton = (parameters, index) => html`
    <button type="button" disabled=${!parameters} onClick=${() => goToPage(parameters)}>${titles[index]}</button>
  `;
  return html`
    <div class="list" tabindex="-1" ref=${list}>${children}</div>
    <div class="pager" hidden=${!previous && !next}>
      <span class="note">${summary}</span>
      ${[previous, next].map(renderButton)}
    </div>
  `;
}

const getPageNumber = () => Math.max(1, parseInt(getParameter("page")) || 1);

export const getPageQuery = (pageSize) => ({ limit: pageSize, offset: (getPageNumber() - 1) * pageSize });

/** For an endpoint that takes the parameters of `getPageQuery`. A page past the end redirects to the last one. */
export function NumberedList({ pageSize, itemCount, children }) {
  const [page, lastPage] = [getPageNumber(), Math.max(1, Math.ceil(itemCount / pageSize))];
  useLayoutEffect(() => {
    if (page > lastPage) updateParameters({ page: lastPage > 1 && lastPage }, { replace: true });
  }, [lastPage]);
  const [first, last] = [(page - 1) * pageSize + 1, Math.min(page * pageSize, itemCount)];
  return html`
    <${PagedList}
      previous=${page > 1 && { page: page > 2 && page - 1 }}
      next=${page < lastPage && { page: page + 1 }}
      summary=${`${formatCount(first)} to ${formatCount(last)} of ${formatCount(itemCount)}`}
    >
      ${children}
    <//>
  `;
}
