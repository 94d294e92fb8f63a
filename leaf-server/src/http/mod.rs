//! The HTTP routes. One table gives the router, the checks on parameters, and the OpenAPI
//! description, so none of them can lack a route.

mod answer;
mod call;
mod cosid;
mod health;
mod ids;
mod json;
mod keys;
mod openapi;
mod page;
mod parameters;
mod refusal;
mod route;
mod store;
mod table;
mod tinyid;

use std::sync::Arc;

use axum::{
    Router,
    extract::Request,
    http::Method,
    response::Response,
    routing::{self, MethodFilter},
};
use futures_util::future::BoxFuture;

use self::route::{Login, Route};
use crate::{problem::Problem, service::Service};

static NO_ROUTE: Route = Route::new(&[], "", "", |_| Box::pin(async { Err(Problem::NoRoute) }));
static WRONG_METHOD: Route =
    Route::new(&[], "", "", |_| Box::pin(async { Err(Problem::WrongMethod) }));

pub(crate) fn router(service: &Arc<Service>) -> Router {
    let mut router = Router::new();
    for route in table::routes() {
        let methods = route
            .operations
            .iter()
            .filter_map(|(name, _)| MethodFilter::try_from(name.parse::<Method>().ok()?).ok());
        let handler = match methods.reduce(MethodFilter::or) {
            Some(methods) if route.login != Login::Tinyid => {
                routing::on(methods, handler(route, service))
            }
            _ => routing::any(handler(route, service)),
        };
        if route.path != "/" {
            router = router.route(&format!("{}/", route.path), handler.clone());
        }
        router = router.route(route.path, handler);
    }
    router.method_not_allowed_fallback(handler(&WRONG_METHOD, service))
}

pub(crate) fn with_fallback(router: Router, service: &Arc<Service>) -> Router {
    router.fallback(handler(&NO_ROUTE, service))
}

/// A route's handler, as axum wants it.
#[derive(Clone)]
struct Handler {
    route: &'static Route,
    service: Arc<Service>,
}

impl axum::handler::Handler<(), ()> for Handler {
    type Future = BoxFuture<'static, Response>;

    fn call(self, request: Request, (): ()) -> Self::Future {
        Box::pin(answer::answer(self.route, self.service, request))
    }
}

fn handler(route: &'static Route, service: &Arc<Service>) -> Handler {
    Handler { route, service: Arc::clone(service) }
}
