// The root component: polls the status, and renders the view for the URL.
import { Masthead } from "./components/masthead.js";
import { Notices, describeState } from "./components/pipeline-state.js";
import { getParameter, getPath, useAddress } from "./lib/address.js";
import { useWindowEvent } from "./lib/hooks.js";
import { html, render, useLayoutEffect, useRef } from "./lib/preact.js";
import { useEndpoint } from "./lib/resource.js";
import { syncSession } from "./lib/session.js";
import { StatusContext } from "./lib/status.js";
import { AccuracyView } from "./views/accuracy.js";
import { AlertsView } from "./views/alerts.js";
import { ApiView } from "./views/api.js";
import { CategoriesView } from "./views/categories.js";
import { CategoryView } from "./views/category.js";
import { DefineView } from "./views/define.js";
import { HealthView } from "./views/health.js";
import { OverviewView } from "./views/overview.js";
import { ReviewView } from "./views/review.js";
import { SharesView } from "./views/shares.js";
import { SignInView } from "./views/sign-in.js";
import { StreamView } from "./views/stream.js";
import { SuggestionsView } from "./views/suggestions.js";
import { TryItView } from "./views/try-it.js";

// A view is remounted when its `keyParameter` changes. A view with a `parent` has no tab of its own.
const VIEWS = [
  { path: "overview", title: "Overview", component: OverviewView },
  { path: "stream", title: "Stream", component: StreamView },
  { path: "shares", title: "Shares", component: SharesView },
  { path: "alerts", title: "Spike alerts", component: AlertsView, parent: "shares" },
  { path: "try", title: "Try it", component: TryItView },
  { path: "categories", title: "Categories", component: CategoriesView },
  { path: "category", title: "Category", component: CategoryView, parent: "categories", keyParameter: "name" },
  { path: "define", title: "New category", component: DefineView, parent: "categories", keyParameter: "name" },
  { path: "suggestions", title: "Suggestions", component: SuggestionsView, parent: "categories" },
  { path: "review", title: "Review", component: ReviewView },
  { path: "accuracy", title: "Accuracy", component: AccuracyView },
  { path: "health", title: "Health", component: HealthView },
  { path: "api", title: "API", component: ApiView },
];
/** The views of a server that has one model and no pipeline. */
const SINGLE_MODEL_PATHS = ["try", "categories", "category", "api"];
const STATUS_INTERVAL_MS = 1000;

function App() {
  useAddress();
  useWindowEvent("storage", syncSession);
  const isSignedOut = useRef(false);
  const status = useEndpoint("status", {}, isSignedOut.current ? null : STATUS_INTERVAL_MS);
  isSignedOut.current ||= status.error?.status === 401;

  const isAvailable = ({ path }) => status.data.pipeline || SINGLE_MODEL_PATHS.includes(path);
  const views = status.data && !isSignedOut.current ? VIEWS.filter(isAvailable) : [];
  const view = views.find(({ path }) => path === getPath()) ?? views[0];
  const subject = view?.keyParameter ? getParameter(view.keyParameter) : "";
  const main = useViewFocus(view, subject);
  const state = describeState(status, isSignedOut.current);

  return html`
    <${StatusContext.Provider} value=${status}>
      <button id="skip" type="button" onClick=${() => main.current.focus()}>Skip to content</button>
      <${Masthead}
        tabs=${views.filter(({ parent }) => !parent)}
        currentPath=${view?.parent ?? view?.path}
        state=${state}
        isSignedOut=${isSignedOut.current}
      />
      <${Notices} notices=${state.notices} />
      <main tabindex="-1" ref=${main} data-disconnected=${Boolean(status.error) && !isSignedOut.current}>
        ${isSignedOut.current ? html`<${SignInView} />` : view && html`<${view.component} key=${subject} />`}
      </main>
    <//>
  `;
}

/** Does what a page load would do on each change of view. Returns the ref of the element to focus. */
function useViewFocus(view, subject) {
  const [main, hasShownView] = [useRef(), useRef(false)];
  useLayoutEffect(() => {
    if (!view) return;
    document.title = `${subject || view.title} · tweetcat`;
    if (hasShownView.current) {
      scrollTo(0, 0);
      main.current.focus({ preventScroll: true });
    }
    hasShownView.current = true;
  }, [view, subject]);
  return main;
}

render(html`<${App} />`, document.querySelector("#app"));
