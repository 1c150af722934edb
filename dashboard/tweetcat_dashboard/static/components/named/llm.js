// The LLM teacher: what it has cost, and how closely the student follows it.
import { formatCount, formatPercent, formatPlural } from "../../lib/format.js";
import { html } from "../../lib/preact.js";
import { useStatus } from "../../lib/status.js";
import { Figure } from "../data.js";
import { Banner, Card } from "../layout.js";

export function LlmCard() {
  const { llm } = useStatus();
  if (!llm) return null;
  const { prompt_tokens: promptTokens, completion_tokens: completionTokens } = llm;
  const agreementNote =
    llm.agreement == null
      ? "Too few held-out answers so far"
      : `of the student with the LLM, on ${formatPlural(llm.held_out, "held-out answer")}`;
  return html`
    <${Card}
      title="LLM teacher"
      note=${`${llm.model} at ${llm.host}${llm.enabled ? "" : ". The trainer now runs without it"}`}
    >
      <div class="stack">
        <dl class="figures">
          <${Figure} label="Posts sent" value=${formatCount(llm.posts)}>in all<//>
          <${Figure} label="Budget used" value=${formatCount(llm.budget_used)}>
            of ${formatPlural(llm.budget, "post")}${llm.budget_period === "day" && " a day"}
          <//>
          <${Figure} label="Tokens" value=${formatCount(promptTokens + completionTokens)}>
            ${formatCount(promptTokens)} in prompts, ${formatCount(completionTokens)} in replies
          <//>
          <${Figure} label="Agreement" value=${formatPercent(llm.agreement)}>${agreementNote}<//>
        </dl>
        ${
          llm.plateaued &&
          html`
            <${Banner} tone="good">More budget has stopped helping: half of the answers teach about as well.<//>
          `
        }
        <p class="note">Both can agree and be wrong. Only your own verdicts measure precision and recall.</p>
      </div>
    <//>
  `;
}
