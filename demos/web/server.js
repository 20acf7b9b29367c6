// What the page asks of the server over HTTP. Addresses are relative, so any path prefix works.

import { Problem } from "./problems.js";

const TIMEOUT_MS = 10000;

export async function health() {
  try {
    const reply = await ask("health");
    return await reply.json();
  } catch {
    return { status: "unreachable" };
  }
}

export async function voices(apiKey) {
  const reply = await ask("v1/audio/voices", apiKey).catch(() => null);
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

/** {installed, ice_servers}, or neither if the server does not say. */
export function webRtc(apiKey) {
  return askForJson("v1/realtime/calls", apiKey);
}

/** {data, confirms_tools, default_instructions}, or none of them. */
export function agents(apiKey) {
  return askForJson("v1/agents", apiKey);
}

/** {data, last_id, has_more}, or {error}, or neither. */
export function recordings(apiKey, search, after) {
  return askForJson(`v1/recordings?${new URLSearchParams({ search, after: after ?? "" })}`, apiKey);
}

/** A call's record and its audio, in that order so that the audio is not the older. */
export async function recordedFiles(apiKey, id) {
  const files = [];
  try {
    for (const name of ["record.jsonl", "audio.wav"]) {
      // An hour's audio takes as long as it takes.
      const reply = await ask(`v1/recordings/${encodeURIComponent(id)}/${name}`, apiKey, {
        signal: null,
      });
      // A call whose audio has been deleted can still be read.
      if (reply.status === 404 && files.length) break;
      if (!reply.ok) throw new Error(reply.statusText);
      files.push(await reply.blob());
    }
  } catch {
    throw new Problem("recordingGone");
  }
  return files;
}

/** Returns the SDP answer, or throws a Problem. The events are to be those of `/v1/duplex`. */
export async function placeCall(apiKey, offer, settings) {
  const body = new FormData();
  body.set("sdp", offer);
  body.set("session", JSON.stringify(settings));
  const path = "v1/realtime/calls?duplex=1&events=beta";
  const reply = await ask(path, apiKey, { method: "POST", body }).catch(() => null);
  if (reply?.ok) return reply.text();
  if (reply?.status === 429) throw new Problem("full");
  if (reply?.status === 400) throw new Problem("refused", (await reply.json()).error.message);
  const { error } = (await reply?.json().catch(() => null)) ?? {};
  if (error?.code === "webrtc_unavailable") throw new Problem("webRtc");
  throw await whyRefused(apiKey);
}

async function askForJson(path, apiKey) {
  try {
    return await (await ask(path, apiKey)).json();
  } catch {
    return {};
  }
}

async function ask(path, apiKey, options) {
  const headers = apiKey ? { Authorization: `Bearer ${apiKey}` } : {};
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  return fetch(path, { headers, cache: "no-store", signal, ...options });
}
