// The pipeline's state: a summary for the masthead, and a banner for each condition that needs an explanation.
import { makeHref } from "../lib/address.js";
import { formatCount, formatPlural, formatSecond } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { Banner, renderBackticks } from "./layout.js";

const FAILURE_PHRASES = { unhealthy: "is unhealthy", silent: "has gone silent", failed: "has failed" };
const MAX_FAILURE_BANNERS = 4;

export const Notices = ({ notices }) => html`
  <div id="notice" aria-live="polite">
    ${notices.map(({ tone, message }) => html`<${Banner} tone=${tone}>${message}<//>`)}
  </div>
`;

/** Returns `{ tone, summary, notices }` for the status resource. The summary is that of the gravest condition. */
export function describeState(resource, isSignedOut) {
  const conditions = listConditions(resource, isSignedOut).filter(Boolean);
  return { ...conditions[0], notices: conditions.filter(({ message }) => message) };
}

const makeCondition = (tone, summary, message) => ({ tone, summary, message });

function listConditions({ data: status, error, loadedAt }, isSignedOut) {
  if (isSignedOut) return [makeCondition("quiet", "Signed out")];
  if (error) {
    const cause = error.status ? error.message : "The dashboard’s server does not answer.";
    const age = loadedAt ? ` What you see is from ${formatSecond(loadedAt)} UTC.` : "";
    return [makeCondition("bad", "Disconnected", `${cause}${age} Trying again…`)];
  }
  if (!status) return [];
  if (!status.pipeline) return [makeCondition("good", "One model")];
  return [
    status.problem && makeCondition("bad", "Trouble", status.problem),
    ...listServiceFailures(status.services),
    getFlowCondition(status),
    status.llm?.problem &&
      makeCondition("warm", "No LLM", `The trainer is learning without the LLM. ${status.llm.problem}`),
  ];
}

function listServiceFailures(services) {
  const failed = services.filter(({ state, replaced }) => Object.hasOwn(FAILURE_PHRASES, state) && !replaced);
  const sentences = failed.map(({ service, state, message }) => {
    const subject = service === "alerts" ? "The alert service" : `A ${service}`;
    return `${subject} ${FAILURE_PHRASES[state]}${message ? `: ${message.replace(/\.$/, "")}` : ""}.`;
  });
  return [...new Set(sentences)].slice(-MAX_FAILURE_BANNERS).map((sentence) =>
    makeCondition(
      "bad",
      "Trouble",
      html`
        ${`${sentence} `}
        <a href=${makeHref("health")}>See health</a>
      `,
    ),
  );
}

function getFlowCondition(status) {
  const { services, posts, lag, workers, model, warming } = status;
  const hasTrainer = services.some(
    ({ service, state }) => service === "trainer" && ["healthy", "unhealthy"].includes(state),
  );
  if (!workers && lag > 0) {
    const postCount = `${status.lag_is_exact ? "" : "up to "}${formatPlural(lag, "post")}`;
    const backlog = `No worker is running, with ${postCount} waiting. `;
    return makeCondition("warm", "Stopped", [backlog, renderBackticks("Start one with `tweetcat serve worker`.")]);
  }
  if (!posts) {
    const noWorker = renderBackticks("No worker is running on this log. Start the pipeline with `tweetcat run FILE`.");
    const noPosts = "No post has arrived yet. They will appear here as they are labelled.";
    return makeCondition("quiet", "Waiting", workers ? noPosts : noWorker);
  }
  if (!workers) return makeCondition("quiet", "Stopped");
  if (status.needs_trainer && !hasTrainer) {
    const effect = model ? "the model is not being updated" : "posts get no labels";
    const message = [
      `No trainer is running, so ${effect}. `,
      renderBackticks("Start one with `tweetcat serve trainer`."),
    ];
    return makeCondition("warm", "Not learning", message);
  }
  if (!model) return makeCondition("warm", "Warming up", html`<${WarmUpProgress} warming=${warming} />`);
  return status.posts_per_second > 0 ? makeCondition("good", "Live") : makeCondition("quiet", "Idle");
}

function WarmUpProgress({ warming }) {
  const lead = "Learning the first categories. Posts pass through without predicted labels until then.";
  if (!warming) return lead;
  const [postCount, requiredCount] = warming;
  if (postCount < requiredCount) {
    return html`
      ${lead}
      <span class="warming">
        <progress aria-label="Warm-up" value=${postCount} max=${requiredCount} />
        ${formatCount(postCount)} of ${formatCount(requiredCount)} posts
      </span>
    `;
  }
  return html`
    Fitting the first model.
    <span class="warming">
      <progress key="indeterminate" aria-label="Warm-up" />
      The first start also compiles its code, which can take a minute or two.
    </span>
  `;
}
