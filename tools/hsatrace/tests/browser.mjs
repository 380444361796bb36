// Usage: node browser.mjs PAGE PICTURE
// Opens a report in Chromium, uses it with the mouse, and prints what it saw as JSON.
import { spawn } from 'node:child_process';
import fs from 'node:fs';
import { pathToFileURL } from 'node:url';

const [page, picture] = process.argv.slice(2);
const flags = '--headless --no-sandbox --disable-gpu --remote-debugging-pipe --user-data-dir=profile';
const offline = ['--disable-background-networking', '--host-resolver-rules=MAP * ~NOTFOUND'];
const browser = spawn('chromium', [...flags.split(' '), ...offline], {
  stdio: ['ignore', 'ignore', 'inherit', 'pipe', 'pipe'],
});

const seen = { problems: [], requests: 0 };
const waiting = new Map();
let [unread, lastId, sessionId] = ['', 0, undefined];
browser.stdio[4].setEncoding('utf8').on('data', (chunk) => {
  const messages = (unread + chunk).split('\0');
  unread = messages.pop();
  for (const { id, method, params, result, error } of messages.map((text) => JSON.parse(text))) {
    if (error) throw new Error(error.message);
    waiting.get(id ?? method)?.(result);
    if (method === 'Network.requestWillBeSent') seen.requests++;
    if (method === 'Page.javascriptDialogOpening') throw new Error(`a dialog opened: ${params.message}`);
    if (method === 'Runtime.exceptionThrown' || method === 'Log.entryAdded') seen.problems.push(params);
  }
});
const next = (key) => new Promise((resolve) => waiting.set(key, resolve));
function send(method, params = {}) {
  browser.stdio[3].write(`${JSON.stringify({ id: ++lastId, method, params, sessionId })}\0`);
  return next(lastId);
}

/** Runs `body` in the page, once that has been painted. */
async function inPage(body) {
  const painted = 'new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))';
  const expression = `${painted}.then(() => { ${body} })`;
  return (await send('Runtime.evaluate', { expression, awaitPromise: true, returnByValue: true })).result.value;
}

async function mouse(type, target, extra = {}) {
  const place = await inPage(`
    const target = ${target};
    target.scrollIntoView({ block: 'center' });
    const { x, y, width, height } = target.getBoundingClientRect();
    return { x: x + width / 2, y: y + Math.min(height / 2, 33) };`);
  await send('Input.dispatchMouseEvent', { type, ...place, ...extra });
}

async function click(target) {
  for (const type of ['mousePressed', 'mouseReleased']) await mouse(type, target, { button: 'left', clickCount: 1 });
}

const { targetId } = await send('Target.createTarget', { url: 'about:blank' });
({ sessionId } = await send('Target.attachToTarget', { targetId, flatten: true }));
for (const domain of ['Page', 'Runtime', 'Log', 'Network']) await send(`${domain}.enable`);
await send('Emulation.setDeviceMetricsOverride', { width: 1100, height: 980, deviceScaleFactor: 1, mobile: false });
await Promise.all([next('Page.loadEventFired'), send('Page.navigate', { url: pathToFileURL(page).href })]);

const named = (within, tag, text) => `[...${within}.querySelectorAll('${tag}')].find((it) => it.textContent === '${text}')`;
const section = (title) => `${named('document', 'h2', title)}.parentNode`;
const kernels = () =>
  inPage(`return [...${section('Kernels')}.querySelectorAll('td:last-child')].map((cell) => cell.textContent)`);
const timeline = "document.getElementById('timeline')";
const readout = () => inPage("return document.querySelector('.readout').textContent");
const pixels = () => inPage(`return ${timeline}.toDataURL()`);

seen.findings = await inPage(`return ${section('Findings')}.textContent`);
seen.foreign = await inPage("return document.querySelectorAll('img, svg, iframe, script').length - 2");
seen.overflows = await inPage('return document.documentElement.scrollWidth > innerWidth');
seen.kernels = await kernels();
fs.writeFileSync(picture, (await send('Page.captureScreenshot')).data, 'base64');

const whole = await pixels();
seen.shown = [await readout()];
await mouse('mouseWheel', timeline, { deltaX: 0, deltaY: -300 });
while ((await readout()) === seen.shown[0]);
seen.shown.push(await readout());
seen.repainted = (await pixels()) !== whole;
await click(named('document', 'button', 'All'));
seen.shown.push(await readout());
// Some place along the first lane has a kernel.
for (let x = 400; x < 600 && (seen.hovered ?? 'Showing').startsWith('Showing'); x += 3) {
  await mouse('mouseMoved', timeline, { x });
  seen.hovered = await readout();
}

for (let clicks = 0; clicks < 2; clicks++) await click(named(section('Kernels'), 'button', 'Mean'));
seen.sorted = await kernels();

console.log(JSON.stringify(seen));
sessionId = undefined;
send('Browser.close');
