// The control that selects the period of a view.
import { formatDateTime, formatPeriod } from "../lib/format.js";
import { useWindowEvent } from "../lib/hooks.js";
import { SPANS, getPeriodQuery, parseRange, setPeriod, toIsoDate } from "../lib/period.js";
import { html, useRef, useState } from "../lib/preact.js";
import { Field, RadioGroup } from "./controls.js";

const MAX_DATE = "9999-12-31";

export function PeriodControl() {
  const period = getPeriodQuery();
  const [isOpen, setIsOpen] = useState(false);
  const [container, toggle] = [useRef(), useRef()];
  const range = parseRange(period);

  function closeForm() {
    setIsOpen(false);
    toggle.current.focus();
  }
  useWindowEvent("pointerdown", (event) => container.current.contains(event.target) || setIsOpen(false));

  return html`
    <div class="period">
      <${RadioGroup}
        label="Period"
        options=${SPANS}
        value=${period.span}
        onChange=${(span) => setPeriod({ span: span !== "all" && span })}
      />
      <div class="dates" ref=${container} onKeyDown=${(event) => event.key === "Escape" && closeForm()}>
        <button
          type="button"
          ref=${toggle}
          data-active=${!period.span}
          aria-expanded=${isOpen}
          onClick=${() => setIsOpen(!isOpen)}
        >
          ${describeRange(range)}
        </button>
        ${isOpen && html`<${DateRangeForm} range=${range} onClose=${closeForm} />`}
      </div>
    </div>
  `;
}

function describeRange({ start, end }) {
  if (Number.isNaN(start)) return Number.isNaN(end) ? "Dates" : `Before ${formatDateTime(end)}`;
  return Number.isNaN(end) ? `Since ${formatDateTime(start)}` : formatPeriod({ start, end });
}

function DateRangeForm({ range, onClose }) {
  const toInputValue = (seconds) => (Number.isNaN(seconds) ? "" : toIsoDate(seconds));
  const [from, setFrom] = useState(toInputValue(range.start));
  const [to, setTo] = useState(toInputValue(range.end - 1));
  function applyRange(event) {
    event.preventDefault();
    setPeriod({ from, to });
    onClose();
  }
  return html`
    <form class="popover stack" onSubmit=${applyRange}>
      <div class="pair">
        <${Field} label="First day (UTC)">
          <input type="date" max=${MAX_DATE} defaultValue=${from} onInput=${(event) => setFrom(event.target.value)} />
        <//>
        <${Field} label="Last day">
          <input
            type="date"
            min=${from}
            max=${MAX_DATE}
            defaultValue=${to}
            onInput=${(event) => setTo(event.target.value)}
          />
        <//>
      </div>
      <div class="actions">
        <button class="primary">Apply</button>
        <span class="note mouse-only">Or drag across a chart.</span>
      </div>
    </form>
  `;
}
