// A call by OpenAI's Agents SDK. The microphone is a stream into which the test plays samples.
window.startCall = async (url, apiKey) => {
  const { OpenAIRealtimeWebRTC, RealtimeAgent, RealtimeSession, tool } = OpenAIAgentsRealtime;
  const report = (window.report = { events: [], errors: [], calls: 0, loudest: 0 });
  const context = new AudioContext({ sampleRate: 48000 });
  const microphone = context.createMediaStreamDestination();
  // A stream with nothing playing into it sends no packets, unlike a real microphone.
  const hush = new ConstantSourceNode(context, { offset: 0 });
  hush.connect(microphone);
  hush.start();
  window.say = (samples) => {
    const buffer = context.createBuffer(1, samples.length, 24000);
    buffer.copyToChannel(Float32Array.from(samples), 0);
    const source = new AudioBufferSourceNode(context, { buffer });
    source.connect(microphone);
    source.start();
  };

  const clock = tool({
    name: "clock",
    description: "The time.",
    parameters: { type: "object", properties: {}, required: [], additionalProperties: false },
    execute: async () => (report.calls++, "12:00"),
  });
  const audioElement = document.createElement("audio");
  const transport = new OpenAIRealtimeWebRTC({
    baseUrl: url,
    mediaStream: microphone.stream,
    audioElement,
  });
  const agent = new RealtimeAgent({ name: "Desk", instructions: "Be brief.", tools: [clock] });
  const session = (window.session = new RealtimeSession(agent, { transport, tracingDisabled: true }));
  session.on("error", (error) => report.errors.push(JSON.stringify(error)));
  transport.on("*", (event) => report.events.push(event.type));
  await session.connect({ apiKey });
  report.callId = transport.callId;

  const meter = new AnalyserNode(context);
  context.createMediaStreamSource(audioElement.srcObject).connect(meter);
  const heard = new Float32Array(meter.fftSize);
  setInterval(() => {
    meter.getFloatTimeDomainData(heard);
    report.loudest = Math.max(report.loudest, ...heard);
  }, 20);
};
