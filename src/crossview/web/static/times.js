// Times as the gallery stores them: ISO 8601 in the camera's own zone, or seconds into a video.

const DATE = /^\d{4}-\d\d-\d\d/;
const dayFormat = (options) => new Intl.DateTimeFormat(undefined, { day: "numeric", month: "short", year: "numeric", timeZone: "UTC", ...options });
const [SHORT, LONG] = [dayFormat(), dayFormat({ weekday: "short" })];

export const isDate = (time) => DATE.test(time) && !Number.isNaN(Date.parse(time.slice(0, 10)));
export const day = (time) => SHORT.format(Date.parse(time.slice(0, 10)));
export const longDay = (time) => LONG.format(Date.parse(time.slice(0, 10)));

/** The time of day, or the seconds into a video. */
export const clock = (time) => (isDate(time) ? time.slice(11, 16) : time && `${Number(parseFloat(time).toFixed(1))} s`);
export const fullTime = (time) => (isDate(time) ? `${day(time)} ${clock(time)}`.trim() : clock(time));

/** Seconds on the camera's own clock, for putting times in order. NaN without a time. */
export const seconds = (time) => (isDate(time) ? Date.parse(`${time.slice(0, 10)}T${time.slice(11, 19).match(/^[\d:]+/)?.[0] ?? "00:00"}Z`) / 1000 : parseFloat(time));

/** When a file was last written. It is given to the minute, since pictures of one second count as different individuals. */
export function fileTime(file) {
  const local = file.lastModified - new Date(file.lastModified).getTimezoneOffset() * 60_000;
  return new Date(local).toISOString().slice(0, 16).replace("T", " ");
}
