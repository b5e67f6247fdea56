//! The attribute of the `ktau` crate, which documents it.

use proc_macro::TokenStream;
use quote::{ToTokens, quote_spanned};
use syn::ext::IdentExt;
use syn::{ItemFn, parse_macro_input, parse_quote};

#[proc_macro_attribute]
pub fn profile(arguments: TokenStream, item: TokenStream) -> TokenStream {
    parse_macro_input!(arguments as syn::parse::Nothing);
    let mut function = parse_macro_input!(item as ItemFn);
    let name = function.sig.ident.unraw().to_string();
    let scope = quote_spanned!(function.sig.ident.span()=> ::ktau::scope!(#name););
    function.block.stmts.insert(0, parse_quote!(#scope));
    function.into_token_stream().into()
}
