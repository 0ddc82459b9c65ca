# awx import --conf.format yaml < awx/credential_types.yml
# The host cluster needs no type of ours: use AWX's "OpenShift or Kubernetes API Bearer Token".
credential_types:
  - name: NVIDIA UFM
    natural_key: {type: credential_type, kind: cloud, name: NVIDIA UFM}
    description: Give one login, which is a token, a user with a password, or a client certificate.
    kind: cloud
    inputs:
      required: [url]
      fields:
        - {id: url, label: URL, type: string, help_text: "As in https://ufm.example.com"}
        - {id: token, label: Access token, type: string, secret: true}
        - {id: username, label: User, type: string}
        - {id: password, label: Password, type: string, secret: true}
        - {id: client_cert, label: Client certificate and key (PEM), type: string, secret: true, multiline: true}
        - {id: ca_cert, label: Certificate authority (PEM), type: string, multiline: true}
    injectors:
      file:
        template.client_cert: "{{ client_cert }}"
        template.ca_cert: "{{ ca_cert }}"
      extra_vars:
        ib_fabric_ufm_url: "{{ url }}"
        ib_fabric_ufm_token: "{{ token }}"
        ib_fabric_ufm_username: "{{ username }}"
        ib_fabric_ufm_password: "{{ password }}"
        ib_fabric_ufm_client_cert: "{{ tower.filename.client_cert if client_cert else '' }}"
        ib_fabric_ufm_ca_cert: "{{ tower.filename.ca_cert if ca_cert else '' }}"

  - name: NVIDIA Run:ai
    natural_key: {type: credential_type, kind: cloud, name: "NVIDIA Run:ai"}
    description: The registry token installs Run:ai. A user or an application logs in to its control plane.
    kind: cloud
    inputs:
      fields:
        - {id: registry_token, label: Registry token, type: string, secret: true}
        - {id: url, label: Control plane URL, type: string, help_text: "As in https://runai.example.com"}
        - {id: username, label: User, type: string}
        - {id: password, label: Password, type: string, secret: true}
        - {id: client_id, label: Client ID, type: string}
        - {id: client_secret, label: Client secret, type: string, secret: true}
        - {id: ca_cert, label: Certificate authority (PEM), type: string, multiline: true}
    injectors:
      file:
        template: "{{ ca_cert }}"
      env:
        RUNAI_REGISTRY_TOKEN: "{{ registry_token }}"
        RUNAI_URL: "{{ url }}"
        RUNAI_USERNAME: "{{ username }}"
        RUNAI_PASSWORD: "{{ password }}"
        RUNAI_CLIENT_ID: "{{ client_id }}"
        RUNAI_CLIENT_SECRET: "{{ client_secret }}"
        RUNAI_CA_CERT: "{{ tower.filename if ca_cert else '' }}"

  - name: vCluster Platform
    natural_key: {type: credential_type, kind: cloud, name: vCluster Platform}
    description: Licenses tenant clusters from a Platform that site.yml did not install.
    kind: cloud
    inputs:
      required: [host, access_key]
      fields:
        - {id: host, label: Host, type: string, help_text: As in platform.example.com}
        - {id: access_key, label: Access key, type: string, secret: true}
        - {id: project, label: Project, type: string, help_text: If empty the project is "default".}
        - {id: ca_cert, label: Certificate authority (PEM), type: string, multiline: true}
    injectors:
      extra_vars:
        tenant_licence:
          host: "{{ host }}"
          access_key: "{{ access_key }}"
          project: "{{ project }}"
          ca_cert: "{{ ca_cert }}"

  - name: gpufleet Backup
    natural_key: {type: credential_type, kind: cloud, name: gpufleet Backup}
    description: The S3 store for backups, and the passphrase that encrypts them. Keep a copy of that outside AWX.
    kind: cloud
    inputs:
      required: [folder, access_key_id, secret_access_key, passphrase]
      fields:
        - {id: folder, label: Bucket and folder, type: string, help_text: "As in s3://gpu-cloud/backups"}
        - {id: url, label: Server, type: string, help_text: "As in https://s3.example.com. If empty it is Amazon's."}
        - {id: region, label: Region, type: string, help_text: If empty the region is us-east-1.}
        - {id: access_key_id, label: Access key ID, type: string}
        - {id: secret_access_key, label: Secret access key, type: string, secret: true}
        - {id: passphrase, label: Passphrase, type: string, secret: true}
        - {id: ca_cert, label: Certificate authority (PEM), type: string, multiline: true}
    injectors:
      extra_vars:
        backup_url: "{{ folder }}"
        backup_passphrase: "{{ passphrase }}"
        backup_options:
          url: "{{ url }}"
          region: "{{ region }}"
          access_key_id: "{{ access_key_id }}"
          secret_access_key: "{{ secret_access_key }}"
          ca_cert: "{{ ca_cert }}"
