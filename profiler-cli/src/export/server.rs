//! A small HTTP server, which makes one page at a time.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::sync::{Mutex, Semaphore};

const MOST_CONNECTIONS: usize = 64;
const HEADER_TIMEOUT: Duration = Duration::from_secs(5);
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(300);

pub struct Page {
    pub status: StatusCode,
    pub kind: &'static str,
    pub body: Vec<u8>,
}

impl Page {
    pub fn text(status: StatusCode, text: String) -> Self {
        Self { status, kind: "text/plain; charset=utf-8", body: text.into_bytes() }
    }
}

/// `answer` is given a request's path and query. It returns only if it cannot begin.
pub fn serve(
    listener: std::net::TcpListener,
    answer: impl FnMut(&str, &str) -> Page + Send + 'static,
) -> Result<()> {
    listener.set_nonblocking(true)?;
    let (answer, room) = (Arc::new(Mutex::new(answer)), Arc::new(Semaphore::new(MOST_CONNECTIONS)));
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = tokio::net::TcpListener::from_std(listener)?;
        loop {
            let permit = Arc::clone(&room).acquire_owned().await?;
            let Ok((stream, _)) = listener.accept().await else {
                // As when the process is out of descriptors.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let answer = Arc::clone(&answer);
            let service = service_fn(move |request| respond(Arc::clone(&answer), request));
            let mut builder = http1::Builder::new();
            builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).keep_alive(false);
            let connection = builder.serve_connection(TokioIo::new(stream), service);
            tokio::spawn(async move {
                // A client's failure is its own.
                let _ = tokio::time::timeout(CONNECTION_TIMEOUT, connection).await;
                drop(permit);
            });
        }
    })
}

async fn respond(
    answer: Arc<Mutex<impl FnMut(&str, &str) -> Page + Send + 'static>>,
    request: Request<Incoming>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let uri = request.uri().clone();
    let page = if [Method::GET, Method::HEAD].contains(request.method()) {
        let mut answer = answer.lock_owned().await;
        let make = move || answer(uri.path(), uri.query().unwrap_or_default());
        let failed = |error| Page::text(StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n"));
        tokio::task::spawn_blocking(make).await.unwrap_or_else(failed)
    } else {
        Page::text(StatusCode::METHOD_NOT_ALLOWED, "use GET\n".to_owned())
    };
    let mut response = Response::new(Full::from(page.body));
    *response.status_mut() = page.status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(page.kind));
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    Ok(response)
}
