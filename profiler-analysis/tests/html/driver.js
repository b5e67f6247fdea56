// Keeps Chromium and Firefox open, given their paths. Each line of input is a request,
// `{file, steps}`, and each line of output has, for each browser, what the steps gave.

const readline = require("node:readline");
const puppeteer = require("puppeteer-core");

const TIMEOUT_MS = 120_000;

function launch(browser, executablePath) {
  const args = browser === "chrome" ? ["--disable-gpu", "--disable-quic", "--no-sandbox"] : [];
  return puppeteer.launch({
    browser,
    executablePath,
    args,
    timeout: TIMEOUT_MS,
    protocolTimeout: TIMEOUT_MS,
  });
}

/** What a person does with the browser itself, and with real keys and clicks. */
function userOf(page, url) {
  const frame = () =>
    page.evaluate(
      "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))",
    );
  /** Ends once the page has written its choices into the URL. */
  const settle = () => page.evaluate("new Promise((done) => setTimeout(done, 200))");
  const open = async (address) => {
    await page.goto("about:blank");
    await page.goto(address);
  };
  return {
    async press(...keys) {
      for (const key of keys) await page.keyboard.press(key);
    },
    type: (text) => page.keyboard.type(text),
    click: (selector) => page.click(selector),
    async drag(from, to) {
      await page.hover(from);
      await page.mouse.down();
      await page.hover(to);
      await page.mouse.up();
    },
    async withShift(key) {
      await page.keyboard.down("Shift");
      await page.keyboard.press(key);
      await page.keyboard.up("Shift");
    },
    async resize(width) {
      await page.setViewport({ width, height: 800 });
      await frame();
    },
    undo: () =>
      page.evaluate(
        "new Promise((done) => { addEventListener('popstate', () => done()); history.back(); })",
      ),
    async reload() {
      await settle();
      await page.reload();
    },
    async leaveAndComeBack() {
      await settle();
      await page.goto(url.replace("report.html", "other.html"));
      // Firefox reports no navigation for a page that it has kept, so `goBack` would never end.
      await page.evaluate("setTimeout(() => history.back())");
      const isBack = "document.readyState === 'complete' && location.href.includes('report.html')";
      const deadline = Date.now() + TIMEOUT_MS;
      while (!(await page.evaluate(isBack).catch(() => false))) {
        if (Date.now() > deadline) throw new Error("Back did not lead to the report");
      }
    },
    async shareLink() {
      await settle();
      await open(await page.evaluate("location.href"));
    },
    open: (fragment) => open(`${url}#${fragment}`),
  };
}

/** A step that begins with `user.` runs here, and any other in the page. */
async function run(browser, { file, steps }) {
  const page = await browser.newPage();
  const [values, errors, url] = [[], [], `file://${file}`];
  page.on("pageerror", (error) => errors.push(`${error.stack ?? error}`));
  page.setDefaultTimeout(TIMEOUT_MS);
  try {
    await page.setViewport({ width: 1400, height: 1000 });
    await page.goto(url);
    const user = userOf(page, url);
    for (const step of steps) {
      if (step.startsWith("user.")) await new Function("user", `return ${step}`)(user);
      values.push(step.startsWith("user.") ? null : ((await page.evaluate(`(${step})`)) ?? null));
    }
  } catch (error) {
    errors.push(`${steps[values.length]}: ${error.stack}`);
  }
  await page.close();
  return { values, errors };
}

async function main([chromium, firefox]) {
  const browsers = await Promise.all([launch("chrome", chromium), launch("firefox", firefox)]);
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const answers = [];
    for (const browser of browsers) answers.push(await run(browser, JSON.parse(line)));
    console.log(JSON.stringify(answers));
  }
  await Promise.all(browsers.map((browser) => browser.close()));
}

main(process.argv.slice(2));
