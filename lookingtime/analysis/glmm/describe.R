# The numbers of a fitted lme4 model whose grouping factors are named g0, g1 and so on.
function(model) {
  checks <- model@optinfo$conv
  messages <- as.character(c(unlist(checks$lme4$messages), unlist(model@optinfo$warnings)))
  random <- lme4::VarCorr(model)
  is_nbinom <- startsWith(family(model)$family, "Negative Binomial")
  list(
    loglik = as.numeric(logLik(model)),
    beta = as.numeric(lme4::fixef(model)),
    covariance = if (length(lme4::fixef(model))) as.numeric(as.matrix(vcov(model))) else numeric(),
    random = lapply(paste0("g", seq_along(random) - 1), function(group) as.numeric(random[[group]])),
    dispersion = if (is_nbinom) lme4::getME(model, "glmer.nb.theta") else sigma(model),
    eta = as.numeric(predict(model)),
    converged = checks$opt == 0 && !any(grepl("failed to converge", messages)),
    messages = messages
  )
}
