export const $ = (id) => document.getElementById(id);

export function make(tag, className = "", textContent = "") {
  return Object.assign(document.createElement(tag), { className, textContent });
}
