//! Headless Chromium, driven through its debugging pipe. It can reach nothing but loopback.

use crate::support::{TIMEOUT, eventually};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Instant;
use tempfile::TempDir;

const FLAGS: [&str; 10] = [
    "--headless",
    "--remote-debugging-pipe",
    // Its sandbox refuses to start as root, which CI often is.
    "--no-sandbox",
    "--disable-gpu",
    "--hide-scrollbars",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

pub struct Browser {
    process: Child,
    messages: Receiver<Value>,
    session: Option<Value>,
    calls: u64,
    /// Exceptions, console output, dialogs, and whatever the browser logs, such as failed requests.
    pub complaints: Vec<Value>,
    _profile: TempDir,
}

impl Browser {
    pub fn open(address: SocketAddr) -> Browser {
        let profile = TempDir::new().unwrap();
        // Chromium reads commands from descriptor 3, and answers on 4.
        let mut process = Command::new("sh")
            .args(["-c", r#"exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "sh"])
            .args(FLAGS)
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (output, (tell, messages)) = (BufReader::new(process.stdout.take().unwrap()), channel());
        let parsed = output.split(0).map_while(|message| serde_json::from_slice(&message.ok()?).ok());
        std::thread::spawn(move || parsed.map(|message| tell.send(message)).all(|sent| sent.is_ok()));
        let mut browser =
            Browser { process, messages, session: None, calls: 0, complaints: Vec::new(), _profile: profile };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let mut attached = browser.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}));
        browser.session = Some(attached["sessionId"].take());
        for domain in ["Runtime", "Log", "Page"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.resize(1440, 900);
        browser.call("Page.navigate", json!({"url": format!("http://{address}/")}));
        browser
    }

    fn send(&mut self, method: &str, params: Value) {
        self.calls += 1;
        let mut call = json!({"id": self.calls, "method": method, "params": params});
        self.session.iter().for_each(|session| call["sessionId"] = session.clone());
        // If it has gone, the wait for its answer says so.
        let _ = self.process.stdin.as_ref().unwrap().write_all(format!("{call}\0").as_bytes());
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        loop {
            let message = self.messages.recv_timeout(TIMEOUT);
            let mut message = message.expect("Chromium does not answer; `source .ci/install` installs it");
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            let events = ["exceptionThrown", "consoleAPICalled", "entryAdded", "javascriptDialogOpening"];
            // The page goes on asking after the job has ended.
            let is_unanswered =
                message["params"]["entry"]["text"].as_str().is_some_and(|text| text.contains("net::ERR_"));
            let is_complaint = |event| message["method"].as_str().is_some_and(|name| name.ends_with(event));
            if !is_unanswered && events.iter().any(is_complaint) {
                self.complaints.push(message);
            }
        }
    }

    pub fn resize(&mut self, width: u32, height: u64) {
        let size = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", size);
    }

    pub fn evaluate(&mut self, script: &str) -> Value {
        let mut outcome = self.call("Runtime.evaluate", json!({"expression": script, "returnByValue": true}));
        assert!(outcome["exceptionDetails"].is_null(), "{script}: {outcome}");
        outcome["result"]["value"].take()
    }

    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let script = format!("[...document.querySelectorAll({})].map(node => node.textContent)", json!(selector));
        serde_json::from_value(self.evaluate(&script)).unwrap()
    }

    /// Waits for an element that has the text, and gives all of its text.
    #[track_caller]
    pub fn find(&mut self, selector: &str, text: &str) -> String {
        let deadline = Instant::now() + TIMEOUT / 2;
        eventually(|| {
            assert!(self.complaints.is_empty(), "{:#?}", self.complaints);
            assert!(Instant::now() < deadline, "no {selector} has `{text}`: {:?}", self.texts("body"));
            self.texts(selector).into_iter().find(|own| own.contains(text))
        })
    }

    pub fn use_scheme(&mut self, scheme: &str) {
        self.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
    }

    /// Saves the page as PNGs in base64, wide and narrow and in both schemes, if `SCREENSHOTS` names a folder.
    pub fn photograph(&mut self, name: &str) {
        let Some(folder) = std::env::var_os("SCREENSHOTS") else { return };
        for (width, scheme) in [(360, "dark"), (360, "light"), (1280, "dark"), (1280, "light")] {
            self.use_scheme(scheme);
            self.resize(width, 900);
            self.evaluate("dispatchEvent(new Event('resize'))");
            let height = self.evaluate("document.documentElement.scrollHeight").as_u64().unwrap();
            self.resize(width, height);
            let picture = self.call("Page.captureScreenshot", json!({}));
            let file = std::path::Path::new(&folder).join(format!("{name}-{width}-{scheme}.png.base64"));
            std::fs::write(file, picture["data"].as_str().unwrap()).unwrap();
        }
        self.resize(1440, 900);
    }
}

impl Drop for Browser {
    /// Chromium ends when its pipe closes.
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        let _ = self.process.wait();
    }
}
