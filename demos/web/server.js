// What the page asks of the server over HTTP. Addresses are relative, so any path prefix works.

import { Problem } from "./problems.js";

const TIMEOUT_MS = 10000;

export async function health() {
  try {
    const reply = await get("health");
    return await reply.json();
  } catch {
    return { status: "unreachable" };
  }
}

export async function voices(apiKey) {
  const reply = await get("v1/audio/voices", apiKey).catch(() => null);
  if (reply?.status === 401) throw new Problem(apiKey ? "wrongKey" : "key");
  return reply?.ok ? (await reply.json()).voices : [];
}

/** A browser hides why a WebSocket was refused, so this asks by other means. */
export async function whyRefused(apiKey) {
  const { status } = await health();
  if (status === "loading" || status === "draining") return new Problem(status);
  try {
    await voices(apiKey);
    return new Problem("unreachable");
  } catch (problem) {
    return problem;
  }
}

function get(path, apiKey) {
  const headers = apiKey ? { Authorization: `Bearer ${apiKey}` } : {};
  return fetch(path, { headers, cache: "no-store", signal: AbortSignal.timeout(TIMEOUT_MS) });
}
