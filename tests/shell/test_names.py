import pytest

from skillyard import SECRET_NAMES

SECRETS = """.env .env.local .ENV.Production prod.env server.key TLS.KEY key.pem privkey.pem ca-key.pem
cert-and-key.pem local.pem deploy_rsa id_ed25519_work id_ed25519_sk store.p12 AuthKey_X1.p8 terraform.tfstate
terraform.tfstate.backup service-account.json gcp-credentials.json application_default_credentials.json
client_secret_123.json rootkey_accessKeys.csv .s3cfg kubeconfig republic.key"""
OTHERS = """.env.example .env.sample .env.template .env.dist .env.local.example example.env id_rsa.pub
id_ed25519_work.pub cert.pem ca.pem cacert.pem fullchain.pem rootCA.pem public.pem public_key.pem jwt.pub.key
credentials.example.json secrets.yaml.example main.tf keys.py keyboard.json test_rsa.py environment.yml"""


@pytest.mark.parametrize("name", SECRETS.split())
def test_keys_credentials_and_state_are_secrets(name):
    assert SECRET_NAMES.match(name)


@pytest.mark.parametrize("name", OTHERS.split())
def test_templates_and_public_halves_are_not(name):
    assert not SECRET_NAMES.match(name)
