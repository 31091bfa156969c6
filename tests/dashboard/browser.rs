//! Headless Chromium, driven through its debugging pipe. It can reach nothing but loopback.

use crate::support::{TIMEOUT, eventually};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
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
            if events.iter().any(|event| message["method"].as_str().is_some_and(|name| name.ends_with(event))) {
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
        eventually(|| {
            assert!(self.complaints.is_empty(), "{:#?}", self.complaints);
            self.texts(selector).into_iter().find(|own| own.contains(text))
        })
    }

    /// Saves the page as a PNG in base64, if `SCREENSHOTS` names a folder. It first lets the charts fill.
    pub fn photograph(&mut self, name: &str) {
        let Some(folder) = std::env::var_os("SCREENSHOTS") else { return };
        eventually(|| Some(()).filter(|()| self.evaluate("performance.now() > 22000") == true));
        let height = self.evaluate("document.documentElement.scrollHeight").as_u64().unwrap();
        self.resize(1440, height);
        let picture = self.call("Page.captureScreenshot", json!({}));
        std::fs::write(
            std::path::Path::new(&folder).join(format!("{name}.png.base64")),
            picture["data"].as_str().unwrap(),
        )
        .unwrap();
    }
}

impl Drop for Browser {
    /// Chromium ends when its pipe closes.
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        let _ = self.process.wait();
    }
}
