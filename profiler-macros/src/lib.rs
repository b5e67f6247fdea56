//! The attribute of the `ktau` crate, which documents it.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::{
    Attribute, Block, Error, Expr, ImplItem, Item, ItemImpl, Meta, Result, ReturnType, Signature,
    Type, parse_quote,
};

#[derive(Clone, Default)]
struct Options {
    name: Option<Expr>,
    skip: bool,
    /// As `scope!` takes them, each after a comma.
    rest: TokenStream,
}

#[proc_macro_attribute]
pub fn profile(
    arguments: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    let item = TokenStream::from(item);
    // The item stays, so that the one error is not followed by many.
    let expanded = expand(arguments.into(), item.clone()).unwrap_or_else(|error| {
        let error = error.into_compile_error();
        quote!(#error #item)
    });
    expanded.into()
}

fn expand(arguments: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let options = Options::default().with(arguments)?;
    let mut item: Item = syn::parse2(item)?;
    match &mut item {
        Item::Fn(function) => instrument(&function.sig, &mut function.block, "", &options)?,
        Item::Impl(block) => instrument_methods(block, &options)?,
        other => return Err(Error::new_spanned(other, "expected a function or an impl block")),
    }
    Ok(item.into_token_stream())
}

impl Options {
    fn with(mut self, arguments: TokenStream) -> Result<Self> {
        let parser = syn::meta::parser(|option| {
            let key = option.path.require_ident()?;
            match key.to_string().as_str() {
                "name" => self.name = Some(option.value()?.parse()?),
                "skip" => self.skip = true,
                "kind" | "labels" | "separate" => {
                    let value: Expr = option.value()?.parse()?;
                    self.rest.extend(quote!(, #key = #value));
                }
                _ => return Err(option.error("expected name, kind, labels, separate or skip")),
            }
            Ok(())
        });
        parser.parse2(arguments)?;
        Ok(self)
    }
}

/// Methods are named `Type::method`. One with an attribute of its own adds to the block's options.
fn instrument_methods(block: &mut ItemImpl, options: &Options) -> Result<()> {
    if let Some(name) = &options.name {
        return Err(Error::new_spanned(name, "give a name to each method, not to the block"));
    }
    let owner = match &*block.self_ty {
        Type::Path(path) => path.path.segments.last().map(|last| last.ident.unraw().to_string()),
        _ => None,
    };
    let prefix = owner.unwrap_or_else(|| block.self_ty.to_token_stream().to_string()) + "::";
    for item in &mut block.items {
        let ImplItem::Fn(method) = item else { continue };
        let mut options =
            Options { skip: options.skip || method.sig.constness.is_some(), ..options.clone() };
        for attribute in method.attrs.extract_if(.., |attribute| is_ours(attribute)) {
            if let Meta::List(list) = attribute.meta {
                options = options.with(list.tokens)?;
            }
        }
        instrument(&method.sig, &mut method.block, &prefix, &options)?;
    }
    Ok(())
}

fn is_ours(attribute: &Attribute) -> bool {
    let path: Vec<_> =
        attribute.path().segments.iter().map(|part| part.ident.to_string()).collect();
    path == ["ktau", "profile"] || path == ["profile"]
}

fn instrument(
    signature: &Signature,
    body: &mut Block,
    prefix: &str,
    options: &Options,
) -> Result<()> {
    if options.skip {
        return Ok(());
    }
    if let Some(constness) = &signature.constness {
        return Err(Error::new_spanned(constness, "a const fn cannot be profiled"));
    }
    let own_name = format!("{prefix}{}", signature.ident.unraw());
    let name = options.name.as_ref().map_or(quote!(#own_name), ToTokens::to_token_stream);
    let (rest, span) = (&options.rest, signature.ident.span());
    if signature.asyncness.is_none() {
        let scope = quote_spanned!(span=> ::ktau::scope!(#name #rest););
        body.stmts.insert(0, parse_quote!(#scope));
        return Ok(());
    }
    // An async block has no declared type, so a return that never runs gives it the function's.
    let typed = match &signature.output {
        ReturnType::Type(_, output) if !is_unnameable(output.to_token_stream()) => quote! {
            if let ::core::option::Option::Some(never) = ::core::option::Option::None::<#output> {
                return never;
            }
        },
        _ => TokenStream::new(),
    };
    let statements = &body.stmts;
    let future = quote!(async move { #typed #(#statements)* });
    let wrapped = quote_spanned!(span=> ::ktau::profiled!(#future, #name #rest));
    *body = parse_quote!({ #wrapped.await });
    Ok(())
}

/// Whether a type is `!` or has an `impl Trait` in it, neither of which an expression can name.
fn is_unnameable(tokens: TokenStream) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(word) => word == "impl",
        TokenTree::Punct(mark) => mark.as_char() == '!',
        TokenTree::Group(group) => is_unnameable(group.stream()),
        TokenTree::Literal(_) => false,
    })
}
