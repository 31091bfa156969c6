//! An HTTP service around a job. `POST /payments` takes a payment, `GET /totals/NAME` gives an account's total, and
//! `GET /alerts` streams the accounts that pass a limit.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::sse::{Event, Sse};
use axum::routing::{get, post};
use axum::{Json, Router};
use millstream::prelude::*;
use millstream::query::StateReader;
use millstream::{clap, embed};
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::broadcast;

#[derive(clap::Args)]
struct Flags {
    /// The address to serve at
    #[arg(long, default_value = "127.0.0.1:8080")]
    listen: std::net::SocketAddr,
    /// Alert when an account's total passes this
    #[arg(long, default_value_t = 10_000)]
    limit: u64,
}

#[derive(Serialize, Deserialize)]
struct Payment {
    account: String,
    cents: u32,
}

#[derive(Clone)]
struct App {
    payments: embed::Sender<Payment>,
    totals: StateReader<String, u64>,
    alerts: broadcast::WeakSender<String>,
}

fn unavailable(error: impl ToString) -> (StatusCode, String) {
    (StatusCode::SERVICE_UNAVAILABLE, error.to_string())
}

/// It answers only once a checkpoint holds the payment.
async fn pay(State(app): State<App>, Json(payment): Json<Payment>) -> Result<(), (StatusCode, String)> {
    let receipt = app.payments.send(payment).await.map_err(unavailable)?;
    receipt.checkpointed().await.map_err(unavailable)
}

async fn total(State(app): State<App>, Path(account): Path<String>) -> Result<Json<u64>, (StatusCode, String)> {
    Ok(Json(app.totals.get(&account).await.map_err(unavailable)?.unwrap_or(0)))
}

/// A client that falls too far behind is cut off, so that it knows that it has missed some.
async fn alerts(State(app): State<App>) -> Sse<impl futures_util::Stream<Item = Result<Event, axum::Error>>> {
    let receiver = app.alerts.upgrade().map(|alerts| alerts.subscribe());
    Sse::new(futures_util::stream::unfold(receiver, async |mut receiver| {
        let account = receiver.as_mut()?.recv().await.ok()?;
        Some((Event::default().json_data(account), receiver))
    }))
}

#[tokio::main]
async fn main() -> Result {
    let (Flags { listen, limit }, options) = Options::with_own_flags();
    let ((payments, incoming), (alerting, mut over_limit)) = (embed::channel::<Payment>(1024), embed::results(1024));
    let job = stream!({
        source(incoming)
            .uid("payments")
            .key_by(|payment| &payment.account)
            .filter_map_with_state(0u64, move |total, payment| {
                let before = std::mem::replace(total, *total + u64::from(payment.cents));
                (before <= limit && *total > limit).then_some(payment.account)
            })
            .uid("totals")
            .sink(alerting);
    });
    let (handle, mut terminate) = (job.spawn(&options), signal(SignalKind::terminate())?);

    let subscribers = broadcast::Sender::new(1024);
    // The job would finish for good if the last sender were dropped, so `payments` lives as long as it does.
    let app = App { payments: payments.clone(), totals: handle.state("totals")?, alerts: subscribers.downgrade() };
    tokio::spawn(async move {
        while let Some(account) = over_limit.recv().await {
            // It fails only if no client listens.
            let _ = subscribers.send(account);
        }
    });
    let routes = Router::new().route("/payments", post(pay)).route("/totals/{account}", get(total));
    let routes = routes.route("/alerts", get(alerts)).with_state(app);
    let listener = tokio::net::TcpListener::bind(listen).await?;
    println!("listening at {}", listener.local_addr()?);
    let server = tokio::spawn(axum::serve(listener, routes).with_graceful_shutdown(handle.ended()).into_future());

    tokio::select! {
        _ = terminate.recv() => handle.stop(),
        () = handle.ended() => {}
    }
    handle.await?;
    Ok(server.await??)
}
