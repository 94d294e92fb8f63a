//! Connections: accepting them, bounding them, and finishing them at the end.

use std::{convert::Infallible, io, net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use axum::{
    Router,
    http::{
        HeaderValue, Request,
        header::{CACHE_CONTROL, CONNECTION},
    },
    response::{IntoResponse, Response},
};
use hyper::{
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
    service::TowerToHyperService,
};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    sync::Semaphore,
    time,
};
use tokio_io_timeout::TimeoutWriter;

use super::{app::App, guard, routes::router};

const MAX_CONNECTIONS: usize = 10_000;
const MAX_HEAD_BYTES: usize = 16 * 1024;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows this would let another program take the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    // With the usual short queue, most of a burst of clients would have to connect again.
    socket.listen(MAX_CONNECTIONS as u32)
}

/// Serves until `stop`, then lets the open requests finish.
pub async fn serve(
    socket: TcpListener,
    app: Arc<App>,
    idle_timeout: Duration,
    stop: impl Future<Output = ()>,
) {
    let routes = TowerToHyperService::new(router(Arc::clone(&app)));
    let responder = Arc::new(Responder { app, routes, idle_timeout });
    let (places, open) = (Arc::new(Semaphore::new(MAX_CONNECTIONS)), GracefulShutdown::new());
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(idle_timeout).max_buf_size(MAX_HEAD_BYTES);
    let mut stop = pin!(stop);
    loop {
        let next = async { (Arc::clone(&places).acquire_owned().await, accept(&socket).await) };
        let (place, stream) = tokio::select! {
            next = next => next,
            () = &mut stop => break,
        };
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(idle_timeout));
        let responder = Arc::clone(&responder);
        let service = service_fn(move |request| Arc::clone(&responder).answer(request));
        let connection = open.watch(http.serve_connection(TokioIo::new(Box::pin(stream)), service));
        tokio::spawn(async move {
            if let Err(error) = connection.await {
                tracing::debug!(%error, "closed a connection");
            }
            drop(place);
        });
    }
    drop(socket);
    tracing::info!("finishing open requests");
    // A request can wait for the key to open, and then for IDs.
    if time::timeout(responder.app.timeout * 2 + idle_timeout, open.shutdown()).await.is_err() {
        tracing::warn!("some requests did not finish");
    }
}

async fn accept(socket: &TcpListener) -> TcpStream {
    loop {
        match socket.accept().await {
            Ok((stream, _)) => {
                let _ = stream.set_nodelay(true);
                return stream;
            }
            Err(error) => {
                // Out of file descriptors, most likely, until some connection closes.
                tracing::warn!(%error, "cannot accept a connection");
                time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

/// What every connection shares.
struct Responder {
    app: Arc<App>,
    routes: TowerToHyperService<Router>,
    idle_timeout: Duration,
}

impl Responder {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Response, Infallible> {
        let mut response =
            match guard::admit(request, self.app.token.as_ref(), self.idle_timeout).await {
                Ok(request) => self.routes.call(request).await?,
                // Its body may be unread, so the connection cannot be used again.
                Err(problem) => ([(CONNECTION, "close")], problem).into_response(),
            };
        // A cached ID is a duplicate, and a cached 404 hides a new key.
        response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        Ok(response)
    }
}

/// Starts listening for SIGTERM and Ctrl-C now, and resolves when one comes.
#[cfg(unix)]
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    Ok(async { _ = tokio::signal::ctrl_c().await })
}
