// A post with its labels. Selecting one shows its evidence, and lets the reader correct it.
import { describeError, getJson } from "../../lib/api.js";
import { html, useState } from "../../lib/preact.js";
import { useResource } from "../../lib/resource.js";
import { useStatus } from "../../lib/status.js";
import { isFromPerson } from "../../lib/verdicts.js";
import { makeCategoryHref } from "../data.js";
import { MoreLink } from "../layout.js";
import { Correction } from "./correction.js";
import { ChipContent, EvidenceList, PostText, getChipClasses } from "./labels.js";
import { PostFields, PostFrame, PostMetadata } from "./post.js";

/** `verdicts` are this post's, from /v1/feedback. `onChange` reloads them. */
export function LabeledPost({ item, verdicts, onChange }) {
  const { post } = item;
  const { named } = useStatus();
  // `{ label }` for a label's evidence, `{ names }` for the categories that can be added, or null.
  const [panel, setPanel] = useState(null);
  const openLabel = panel?.label;
  const loadEvidence = (query) => (query.label ? getJson("evidence", query) : null);
  const explanation = useResource(loadEvidence, { id: post.id, label: openLabel?.label }, null);

  const findVerdict = (name) => verdicts.find(({ category }) => category === name);
  const labels = listLabels(post, verdicts);
  const missingNames = named.filter((name) => !labels.some(({ label }) => label === name));

  const renderChip = (label) => html`
    <${LabelButton}
      key=${label.label}
      label=${label}
      verdict=${findVerdict(label.label)}
      isOpen=${openLabel?.label === label.label}
      onClick=${() => setPanel(openLabel?.label === label.label ? null : { label })}
    />
  `;
  const renderCorrection = (name) => html`
    <${Correction} key=${name} postId=${post.id} name=${name} verdict=${findVerdict(name)} onChange=${onChange} />
  `;
  const addButton = html`
    <button
      type="button"
      class="chip add"
      aria-label="Add a label"
      aria-expanded=${Boolean(panel?.names)}
      onClick=${() => setPanel(panel?.names ? null : { names: missingNames })}
    >
      + Add
    </button>
  `;

  return html`
    <${PostFrame} item=${item}>
      <${PostText} text=${post.text} evidence=${explanation.state === "ready" ? explanation.data?.evidence : null} />
      <${PostFields} fields=${post.fields} />
      <footer>
        ${labels.map(renderChip)}
        ${
          !labels.length &&
          html`
            <span class="note">${post.model || post.named_model ? "No label" : "Arrived before the first model"}</span>
          `
        }
        ${(missingNames.length > 0 || panel?.names) && addButton}
        <${PostMetadata} item=${item} />
      </footer>
      ${
        openLabel &&
        html`
          <div class="why">
            ${renderCorrection(openLabel.label)}
            <${Explanation} label=${openLabel} resource=${explanation} />
          </div>
        `
      }
      ${panel?.names && html`<div class="why">${panel.names.map(renderCorrection)}</div>`}
    <//>
  `;
}

/** Returns the models' labels, and then the categories that only a positive verdict gives. */
function listLabels({ labels }, verdicts) {
  const additions = verdicts.filter(({ category, value }) => value && !labels.some(({ label }) => label === category));
  return [...labels, ...additions.map(({ category }) => ({ label: category, named: true }))];
}

const LabelButton = ({ label, verdict, isOpen, onClick }) => html`
  <button
    type="button"
    class=${getChipClasses(label)}
    title="Show the evidence, or correct it"
    aria-expanded=${isOpen}
    data-verdict=${String(verdict?.value ?? "")}
    onClick=${onClick}
  >
    <${ChipContent} label=${label} />
    ${verdict && !isFromPerson(verdict) && html`<abbr title="The verdict is the LLM’s">LLM</abbr>`}
  </button>
`;

function Explanation({ label, resource: { state, data, error } }) {
  if (state === "loading") return html`<p class="note">Loading…</p>`;
  const tag = label.named ? "one of its hashtags" : "this tag";
  const lead = label.from === "hashtag" ? `The author used ${tag}. The other evidence` : "The evidence";
  return html`
    <div class="reasons">
      <p class="note">${error ? describeError(error) : `${lead}, as model ${data.model} weighs it now:`}</p>
      ${!error && html`<${EvidenceList} evidence=${data.evidence} />`}
      <${MoreLink} href=${makeCategoryHref(label.label)}>All about ${label.label}<//>
    </div>
  `;
}
