// Addresses. They hold ids and never names, so that the browser's history does not outlive an erasure.

/** An individual is addressed by any one of its pictures, so the address also survives a rename or a merge. */
export const individualAddress = (name, id) => (name ? `#/individual/${id}` : "#/unlabelled");

export function currentPlace() {
  const [path, query] = location.hash.slice(2).split("?");
  const [view, id] = path.split("/");
  return { view, id: /^\d+$/.test(id) ? Number(id) : null, query: Object.fromEntries(new URLSearchParams(query)) };
}

/** Draw the present view again, where it is scrolled to. */
export const redraw = () => dispatchEvent(new Event("redraw"));

/** Keep something with this entry of the browser's history, for Back and for a reload. */
export const remember = (values, address) => history.replaceState({ ...history.state, ...values }, "", address);

export function go(address, { replace = false } = {}) {
  if (address === location.hash) redraw();
  else if (replace) location.replace(address);
  else location.hash = address;
}
