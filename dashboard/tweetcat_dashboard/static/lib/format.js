// Formats numbers and times. All times are Unix seconds and are shown in UTC, like the records and the export.

const MISSING = "–";
const integerFormat = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const compactFormat = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

function makeTimeFormatter(options) {
  const format = new Intl.DateTimeFormat("en-GB", { timeZone: "UTC", ...options });
  return (seconds) => format.format(seconds * 1000);
}

export const DAY = 86400;
export const parseTime = (isoText) => Date.parse(isoText) / 1000;

export const formatCount = (number) => (number == null ? MISSING : integerFormat.format(number));
export const formatCompact = (number) => compactFormat.format(number);
export const formatPercent = (fraction) => (fraction == null ? MISSING : `${Math.round(fraction * 100)}%`);
export const formatShare = (fraction) => (fraction == null ? MISSING : `${(fraction * 100).toFixed(1)}%`);
export const formatDecimal = (number, digitCount = 2) => (number == null ? MISSING : number.toFixed(digitCount));
export const formatRate = (number) => (number > 0 && number < 10 ? number.toFixed(1) : formatCount(number));
export const formatList = (items) => new Intl.ListFormat("en-GB").format(items);
export const formatPlural = (number, singular, plural = `${singular}s`) =>
  `${formatCount(number)} ${Math.round(number) === 1 ? singular : plural}`;

export const formatMonth = makeTimeFormatter({ month: "short", year: "numeric" });
export const formatDay = makeTimeFormatter({ day: "numeric", month: "short" });
export const formatDate = makeTimeFormatter({ day: "numeric", month: "short", year: "numeric" });
export const formatMinute = makeTimeFormatter({ hour: "2-digit", minute: "2-digit" });
export const formatSecond = makeTimeFormatter({ hour: "2-digit", minute: "2-digit", second: "2-digit" });
export const formatDateTime = (seconds) => `${formatDate(seconds)}, ${formatMinute(seconds)}`;

export function formatDuration(seconds) {
  const units = [
    ["week", 7 * DAY],
    ["day", DAY],
    ["hour", 3600],
    ["minute", 60],
  ];
  const [unit, size] = units.find(([, length]) => seconds % length === 0 || seconds >= 3 * length) ?? ["second", 1];
  return seconds === size ? unit : formatPlural(seconds / size, unit);
}

/** `end` is exclusive. */
export function formatPeriod({ start, end }) {
  if (end - start > 3 * DAY || (start % DAY === 0 && end % DAY === 0)) {
    return end - start === DAY ? formatDate(start) : `${formatDate(start)} to ${formatDate(end - 1)}`;
  }
  const formatEnd = formatDate(start) === formatDate(end) ? formatMinute : formatDateTime;
  return `${formatDateTime(start)} to ${formatEnd(end)} UTC`;
}
