// Runs before the page. Lets a test see its events, the timeline's labels, and the sound
// that reaches the device.

window.spy = { sent: [], received: [], socket: null, sockets: 0, drawn: new Set(), level: () => 0 };

window.WebSocket = class extends WebSocket {
  constructor(...values) {
    super(...values);
    spy.socket = this;
    spy.sockets += 1;
    this.addEventListener("message", ({ data }) => spy.received.push(JSON.parse(data)));
  }

  send(frame) {
    spy.sent.push(JSON.parse(frame));
    super.send(frame);
  }
};

// From then on the microphone is silent, except for the 24 kHz samples that `spy.say` is given.
spy.scriptMicrophone = () => {
  navigator.mediaDevices.getUserMedia = async () => {
    const context = new AudioContext();
    const microphone = context.createMediaStreamDestination();
    // With no source at all, a browser sends no packets.
    const silence = new ConstantSourceNode(context, { offset: 0 });
    silence.connect(microphone);
    silence.start();
    spy.say = (samples) => {
      const buffer = new AudioBuffer({ length: samples.length, sampleRate: 24000 });
      buffer.copyToChannel(Float32Array.from(samples), 0);
      const source = new AudioBufferSourceNode(context, { buffer });
      source.connect(microphone);
      source.start();
      return new Promise((resolve) => (source.onended = () => resolve()));
    };
    return microphone.stream;
  };
};

const fillText = CanvasRenderingContext2D.prototype.fillText;
CanvasRenderingContext2D.prototype.fillText = function (text, ...place) {
  spy.drawn.add(text);
  fillText.call(this, text, ...place);
};

const connect = AudioNode.prototype.connect;
AudioNode.prototype.connect = function (target, ...ports) {
  if (target instanceof AudioDestinationNode) {
    const tap = connect.call(this, new AnalyserNode(this.context, { fftSize: 8192 }));
    spy.level = () => {
      const samples = new Float32Array(tap.fftSize);
      tap.getFloatTimeDomainData(samples);
      return Math.max(...samples);
    };
  }
  return connect.call(this, target, ...ports);
};
