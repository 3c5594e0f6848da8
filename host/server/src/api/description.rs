//! What every OpenAPI document shares, and how our own extractors and answers describe themselves.

use std::sync::Arc;

use aide::axum::ApiRouter;
use aide::generate::{self, GenContext};
use aide::openapi::{
    self, OpenApi, Operation, ParameterData, ParameterSchemaOrContent, Response, SchemaObject, SecurityScheme,
};
use aide::transform::{TransformOpenApi, TransformOperation};
use aide::{OperationInput, OperationOutput};
use axum::Json;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, json_schema};
use serde_json::{Value, json};

use crate::Server;
use crate::authenticate::{Agent, Approver, ApproverOrUser};
use crate::extract::{Id, Query, Strict};
use crate::problem::{Problem, Rejection};

pub(super) type Routes = ApiRouter<Arc<Server>>;

pub(super) fn document(routes: fn() -> Routes, title: &str, url: &str) -> Value {
    // Routes describe themselves as they are built, into a context that belongs to the thread.
    generate::reset_context();
    let settings = SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
    generate::in_context(|context| context.schema = settings.into_generator());
    let mut api = OpenApi::default();
    let _: axum::Router<_> = routes().finish_api_with(&mut api, |api| common(api.title(title), url));
    json!(api)
}

fn common<'a>(api: TransformOpenApi<'a>, url: &str) -> TransformOpenApi<'a> {
    let token = SecurityScheme::Http {
        scheme: "bearer".into(),
        bearer_format: None,
        description: None,
        extensions: Default::default(),
    };
    api.version("1")
        .server(openapi::Server { url: url.into(), ..Default::default() })
        .security_scheme("token", token)
        .security_requirement("token")
        .default_response::<Rejection>()
}

/// Gives an operation its id and its summary.
pub(super) fn named(id: &'static str, summary: &'static str) -> impl FnOnce(TransformOperation) -> TransformOperation {
    move |operation| operation.id(id).summary(summary)
}

pub(super) fn text_parameter(name: &str, description: &str, required: bool) -> ParameterData {
    let schema = SchemaObject { json_schema: json_schema!({ "type": "string" }), example: None, external_docs: None };
    ParameterData {
        name: name.into(),
        description: Some(description.into()),
        required,
        format: ParameterSchemaOrContent::Schema(schema),
        deprecated: None,
        example: None,
        examples: Default::default(),
        explode: None,
        extensions: Default::default(),
    }
}

impl OperationInput for Agent {}

impl OperationInput for Approver {}

impl OperationInput for ApproverOrUser {}

impl OperationInput for Id {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        let parameter_data = text_parameter("id", "The id of what the route is about.", true);
        aide::operation::add_parameters(
            context,
            operation,
            [openapi::Parameter::Path { parameter_data, style: Default::default() }],
        );
    }
}

impl<T: JsonSchema> OperationInput for Query<T> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        axum::extract::Query::<T>::operation_input(context, operation);
    }
}

impl<T: JsonSchema> OperationInput for Strict<T> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        Json::<T>::operation_input(context, operation);
    }
}

impl OperationOutput for Rejection {
    type Inner = Problem;

    fn operation_response(context: &mut GenContext, operation: &mut Operation) -> Option<Response> {
        let mut response = Json::<Problem>::operation_response(context, operation)?;
        response.description = "A refusal; `code` says which.".into();
        response.content = response.content.into_values().map(|it| ("application/problem+json".into(), it)).collect();
        Some(response)
    }
}
