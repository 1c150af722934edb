// Form controls. Those with a `name` are bound to that URL parameter.
import { getChoice, getFlag, getParameter, updateFilters } from "../lib/address.js";
import { useTimeout } from "../lib/hooks.js";
import { html, useRef, useState } from "../lib/preact.js";

const DEBOUNCE_MS = 200;

export const Field = ({ label, children }) => html`
  <label class="field">
    <span>${label}</span>
    ${children}
  </label>
`;

/** Updates the URL when typing pauses. All updates until the input loses focus share one history entry. */
export function TextFilter({ name, ...attributes }) {
  const parameter = getParameter(name);
  // The draft applies only while the URL has the value that it was typed over or committed as, so Back discards it.
  const [draft, setDraft] = useState(null);
  const isEditing = useRef(false);
  const input = useRef();
  const isDraftCurrent = draft?.parameter === parameter;
  if (draft && !isDraftCurrent) setDraft(null);

  function commitDraft() {
    const value = draft.text.trim();
    updateFilters({ [name]: value }, { replace: isEditing.current });
    setDraft({ ...draft, parameter: value });
    isEditing.current = document.activeElement === input.current;
  }
  useTimeout(commitDraft, isDraftCurrent && draft.text.trim() !== parameter ? DEBOUNCE_MS : null, [draft?.text]);

  return html`
    <input
      type="search"
      ...${attributes}
      ref=${input}
      value=${isDraftCurrent ? draft.text : parameter}
      onInput=${(event) => setDraft({ text: event.target.value, parameter })}
      onBlur=${() => (isEditing.current = false)}
    />
  `;
}

export const CheckboxFilter = ({ name, label }) => html`
  <label class="check">
    <input
      type="checkbox"
      checked=${getFlag(name)}
      onChange=${(event) => updateFilters({ [name]: event.target.checked })}
    />
    ${label}
  </label>
`;

/** `options` maps values to titles. */
export function RadioGroup({ label, options, value, onChange }) {
  const renderOption = ([option, title]) => html`
    <label>
      <input
        type="radio"
        name=${label}
        value=${option}
        checked=${option === value}
        onChange=${() => onChange(option)}
      />
      ${title}
    </label>
  `;
  return html`
    <div class="choice" role="radiogroup" aria-label=${label}>${Object.entries(options).map(renderOption)}</div>
  `;
}

export const ChoiceFilter = ({ name, label, options, defaultValue }) => html`
  <${RadioGroup}
    label=${label}
    options=${options}
    value=${getChoice(name, options, defaultValue)}
    onChange=${(value) => updateFilters({ [name]: value !== defaultValue && value })}
  />
`;

export const renderOptions = (values) =>
  values.map((value) => html`<option key=${value} value=${value}>${value}</option>`);
