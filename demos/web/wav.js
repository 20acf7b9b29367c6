// Finds the samples in a WAV file, if it is of the kind that the server records.

import { RATE } from "./pcm.js";

const MOST_CHUNKS = 32;

/** A Blob of interleaved 16-bit samples, or null for any other file. */
export async function samplesIn(file) {
  const text = (start) => file.slice(start, start + 4).text();
  const numbers = async (start, length) =>
    new DataView(await file.slice(start, start + length).arrayBuffer());
  if ((await text(0)) !== "RIFF" || (await text(8)) !== "WAVE") return null;
  let fits = false;
  for (let at = 12, count = 0; at + 8 <= file.size && count < MOST_CHUNKS; count++) {
    const size = (await numbers(at + 4, 4)).getUint32(0, true);
    const name = await text(at);
    if (name === "data") return fits ? file.slice(at + 8, at + 8 + size) : null;
    if (name === "fmt ") fits = isOurFormat(await numbers(at + 8, 16));
    at += 8 + size + (size % 2);
  }
  return null;
}

function isOurFormat(format) {
  if (format.byteLength < 16) return false;
  const [encoding, channels, bits] = [0, 2, 14].map((offset) => format.getUint16(offset, true));
  return encoding === 1 && channels === 2 && bits === 16 && format.getUint32(4, true) === RATE;
}
