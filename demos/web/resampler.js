// Streaming windowed-sinc rate conversion. Not every browser can open a microphone at 24 kHz.

const PHASES = 256;
const ZERO_CROSSINGS = 12;

export class Resampler {
  #from;
  #to;
  #kernels;
  #input;
  #position = 0; // Of the next output, in 1/#to of an input sample: whole numbers never drift.

  constructor(fromRate, toRate) {
    this.#from = fromRate;
    this.#to = toRate;
    const cutoff = 0.92 * Math.min(1, toRate / fromRate);
    const reach = Math.ceil(ZERO_CROSSINGS / cutoff);
    this.#kernels = Array.from({ length: PHASES }, (_, phase) =>
      Float32Array.from({ length: 2 * reach }, (_, tap) => {
        const distance = tap - (reach - 1) - phase / PHASES;
        const hann = 0.5 + 0.5 * Math.cos((Math.PI * distance) / reach);
        return cutoff * sinc(cutoff * distance) * hann;
      }),
    );
    this.#input = new Array(reach - 1).fill(0);
  }

  /** Appends to `output` every sample that the input so far determines. */
  push(samples, output) {
    const input = this.#input;
    const taps = this.#kernels[0].length;
    input.push(...samples);
    let first = Math.floor(this.#position / this.#to);
    while (first + taps <= input.length) {
      const kernel = this.#kernels[Math.floor(((this.#position % this.#to) * PHASES) / this.#to)];
      let sum = 0;
      for (let tap = 0; tap < taps; tap++) sum += kernel[tap] * input[first + tap];
      output.push(sum);
      this.#position += this.#from;
      first = Math.floor(this.#position / this.#to);
    }
    input.splice(0, first);
    this.#position -= first * this.#to;
  }
}

function sinc(x) {
  return x === 0 ? 1 : Math.sin(Math.PI * x) / (Math.PI * x);
}
