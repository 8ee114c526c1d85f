terraform {
  required_version = ">= 1.11"
}

variable "config_file" {
  description = "The file that `forgewake setup` wrote."
  type        = string
  default     = "../../../forgewake.toml"
}

variable "alert_emails" {
  description = "Email addresses to notify when an alert fires."
  type        = set(string)
  default     = []
}

module "forgewake" {
  source       = "../.."
  config_file  = var.config_file
  alert_emails = var.alert_emails
}

output "forgewake" {
  description = "The URLs for agents and for webhooks."
  value       = module.forgewake
}
