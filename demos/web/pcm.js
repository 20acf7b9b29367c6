// Audio is mono at 24 kHz everywhere but at the sound device, and moves in frames of 20 ms.

export const RATE = 24000;
export const FRAME_MS = 20;
export const FRAME = (RATE * FRAME_MS) / 1000;

export function toInt16(sample) {
  return Math.max(-32768, Math.min(32767, Math.round(sample * 32768)));
}

export function encode(frames) {
  const bytesOf = (frame) => new Uint8Array(Int16Array.from(frame, toInt16).buffer);
  return btoa(frames.map((frame) => String.fromCharCode(...bytesOf(frame))).join(""));
}

export function decode(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return Float32Array.from(new Int16Array(bytes.buffer), (sample) => sample / 32768);
}
